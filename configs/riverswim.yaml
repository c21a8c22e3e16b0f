# The large reward lies upstream, past five states that pay nothing and are seen through noise.
env: {name: riverswim}
learner: {name: omle}
episodes: 200
seeds: 1

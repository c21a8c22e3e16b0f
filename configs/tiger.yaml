# The learner knows all but theta, how far above chance the hints are.
env: {name: tiger, theta: 0.3}
learner: {name: omle}
episodes: 500
seeds: 1

# A simulator that the learner knows nothing of. It needs the gymnasium extra, and about ten minutes.
env: {name: gymnasium, id: FrozenLake-v1, horizon: 30}
learner: {name: omle}
episodes: 2000
seeds: 1

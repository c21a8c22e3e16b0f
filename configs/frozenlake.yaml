# A simulator that the learner knows nothing of, so it finds the states. It needs the gymnasium extra.
env: {name: gymnasium, id: FrozenLake-v1, horizon: 30}
episodes: 2000
seeds: 1

# How regret depends on the probability that the lock shows its state, with and without optimism.
env: {name: lock, length: 5, actions: 3}
episodes: 500
seeds: 5
sweep:
  env.alpha: [0.1, 0.3, 0.6]
  learner.name: [omle, greedy, uniform]

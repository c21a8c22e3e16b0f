# Dirichlet tables. `env.seed` draws another world.
env: {name: random, states: 3, actions: 2, observations: 4, alpha: 0.3, horizon: 5}
learner: {name: omle}
episodes: 1000
seeds: 1

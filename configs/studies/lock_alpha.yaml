# Episodes to solve a lock against how seldom its state shows.
env: {name: lock, length: 7, actions: 3}
episodes: 2000
seeds: 5
sweep:
  env.alpha: [0.8, 0.4, 0.2, 0.1, 0.05, 0.025]

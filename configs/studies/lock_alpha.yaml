# Episodes to solve a lock against how seldom its state shows. Each round plays one episode.
env: {name: lock, length: 6, actions: 3}
learner: {name: omle, growth: 0}
seeds: [1000, 1001, 1002, 1003, 1004]
sweep:
  env.alpha, episodes: [[0.8, 80], [0.4, 120], [0.2, 200], [0.1, 300], [0.05, 450]]

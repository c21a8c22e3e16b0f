# Episodes to solve a lock against its length, with states that show at times and with ones that never do.
env: {name: lock, actions: 2}
episodes: 2000
seeds: 5
sweep:
  env.length: [2, 4, 6, 8, 10]
  env.alpha: [0.3, 0]

# Episodes to solve a lock against the number of actions between two sights of its state.
env: {name: multistep_lock, length: 6, actions: 3}
episodes: 2000
learner: {name: omle}
seeds: [1000, 1001, 1002, 1003, 1004]
sweep:
  env.every, learner.m: [[1, 1], [2, 2], [3, 3], [6, 6]]

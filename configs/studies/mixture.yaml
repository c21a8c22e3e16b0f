# How fast the papers' output, the mixture of all chosen policies, nears the optimum.
episodes: 10000
learner: {name: omle}
seeds: [1000, 1001, 1002, 1003, 1004]
sweep:
  env:
    - {name: lock, length: 5}
    - {name: random}
    - {name: tiger, theta: 0.2}

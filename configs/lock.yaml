# One of 2,187 codes pays, and only three steps in ten show whether the digits so far are right.
env: {name: lock, length: 7, actions: 3, alpha: 0.3}
learner: {name: omle}
episodes: 1000
seeds: 1

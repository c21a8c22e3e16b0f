# Episodes to solve a lock against its length, with states that show at times and with ones that never do.
# Each round plays one episode, as in the papers: longer ones would spend many on each wrong code.
env: {name: lock, actions: 2}
learner: {name: omle, growth: 0}
seeds: [1000, 1001, 1002, 1003, 1004]
sweep:
  env.alpha, env.length, episodes:
    - [0.3, 2, 40]
    - [0.3, 4, 60]
    - [0.3, 6, 100]
    - [0.3, 8, 150]
    - [0.3, 12, 250]
    - [0, 2, 40]
    - [0, 4, 60]
    - [0, 6, 150]
    - [0, 8, 500]
    - [0, 10, 1200]

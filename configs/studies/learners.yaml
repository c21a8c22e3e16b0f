# The five best learners on the built-in worlds and on ten small public files.
# Run it from a folder that has those files under pomdp/.
seeds: [1000, 1001, 1002, 1003, 1004]
sweep:
  env, episodes, discount:
    - [{name: lock}, 1000, 1]
    - [{name: riverswim}, 200, 1]
    - [{name: tiger, theta: 0.2}, 500, 0.99]
    - [{name: file, path: pomdp/1d.pomdp, horizon: 6}, 1000, 1]
    - [{name: file, path: pomdp/loadunload.pomdp, horizon: 10}, 1000, 1]
    - [{name: file, path: pomdp/network.pomdp, horizon: 6}, 1000, 1]
    - [{name: file, path: pomdp/paint.95.pomdp, horizon: 6}, 1000, 1]
    - [{name: file, path: pomdp/parr95.95.pomdp, horizon: 6}, 1000, 1]
    - [{name: file, path: pomdp/shuttle.95.pomdp, horizon: 10}, 1000, 1]
    - [{name: file, path: pomdp/stand-tiger.95.pomdp, horizon: 6}, 1000, 1]
    - [{name: file, path: pomdp/tiger.95.pomdp, horizon: 6}, 1000, 1]
    - [{name: file, path: pomdp/voicemail.pomdp, horizon: 6}, 1000, 1]
    - [{name: file, path: pomdp/web-ad.pomdp, horizon: 6}, 1000, 1]
  learner.name: [information_directed, omle, minimax_regret, posterior_sampling, greedy]

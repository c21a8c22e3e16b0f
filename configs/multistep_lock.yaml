# A lock whose state shows only after every third action. The multi-step learner opens it.
env: {name: multistep_lock, length: 9, actions: 3, every: 3}
learner: {name: omle, m: 3}
episodes: 6000
seeds: 1

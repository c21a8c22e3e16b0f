# A lock whose state shows as a noisy number. `env.bins=20` cuts the numbers into bins instead.
env: {name: gaussian_lock, length: 6, actions: 3, noise: 0.7}
learner: {name: omle}
episodes: 2000

env:
  name: random
  states: 1
  actions: 2
  observations: 4
  alpha: 0.3
  horizon: 1
  seed: 0
learner:
  name: uniform
  model: pomdp
  states: 1
  alpha: 0.3
  stationary: true
  emits_by_action: false
  components: null
  covariance: null
  normal_rewards: null
  core_actions: null
  m: 1
  beta: null
  delta: 0.05
  operator_radius: 0.5
  epsilon: 0.02
  growth: 0.07
  equilibrium: nash
  player: 0
  opponent: best_response
episodes: 6
seeds:
- 0
discount: 1.0
# format 2

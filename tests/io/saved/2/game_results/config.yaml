env:
  name: dectiger
  horizon: 1
learner:
  name: uniform
  model: pomdp
  states: 2
  alpha: 0.0
  stationary: true
  emits_by_action: true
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

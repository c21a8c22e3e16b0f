env:
  name: lock
  length: 2
  actions: 2
  alpha: 0.3
learner:
  name: omle
  model: pomdp
  states: 2
  alpha: 0.3
  stationary: false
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
  growth: 0.02
  equilibrium: nash
  player: 0
  opponent: best_response
episodes: 300
seeds:
- 0
discount: 1.0

# Two colours, two cards a hand and one life; 10 is perfect. The critic sees both players' observations.
total_steps: 8e6
env: {id: Hanabi-Small-v0, count: 128}
algorithm:
  name: mappo
  rollout_steps: 64
  epochs: 2
  minibatches: 8
  learning_rate: 2e-3
  gamma: 0.95
  gae_lambda: 0.5
  entropy_weight: 0.15
  entropy_weight_schedule: linear
  # A misplay loses the whole score. Unless that loss is clipped, the policy stops trying cards at a score of 4.
  clip_rewards: true
  normalize_rewards: false
  normalize_advantages: false
  normalize_observations: false
network: {hidden: [128, 128], activation: relu}
eval: {every_steps: 1e6, episodes: 1000}
checkpoint: {every_steps: 1e6}

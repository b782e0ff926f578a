# Two colours, two cards a hand and one life; 10 is perfect. The critic sees both players' observations.
total_steps: 1e7
env: {id: Hanabi-Small-v0, count: 128}
algorithm:
  name: mappo
  rollout_steps: 64
  epochs: 4
  minibatches: 8
  learning_rate: 1e-3
  gamma: 0.99
  entropy_weight: 0.05
  entropy_weight_schedule: linear
  normalize_observations: false
network: {hidden: [128, 128], activation: relu}
eval: {every_steps: 1e6, episodes: 1000}
checkpoint: {every_steps: 1e6}

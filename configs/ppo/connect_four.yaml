# Self-play, as in tictactoe.yaml. Opponents that vary, by a high entropy and a pool that keeps the first snapshots, teach
# the positions that random play reaches.
total_steps: 600_000
env: {id: "pettingzoo:classic.connect_four_v3", count: 64}
algorithm:
  name: ppo
  rollout_steps: 64
  epochs: 4
  minibatches: 8
  learning_rate: 1e-3
  gamma: 0.9
  entropy_weight: 0.15
  normalize_observations: false
network: {hidden: [128, 128], activation: relu}
self_play: {pool: 20, every_steps: 30_000, latest_share: 0.2}
eval: {every_steps: 50_000, episodes: 1000}

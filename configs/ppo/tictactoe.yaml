# Self-play: one policy plays both sides, against itself and its earlier snapshots. It is scored against random play.
total_steps: 500_000
env: {id: "pettingzoo:classic.tictactoe_v3", count: 64}
algorithm: {name: ppo, rollout_steps: 32, epochs: 4, minibatches: 8, learning_rate: 2e-3, entropy_weight: 0.1, normalize_observations: false}
network: {hidden: [128, 128], activation: relu}
self_play: {pool: 20}
eval: {every_steps: 50_000, episodes: 1000}

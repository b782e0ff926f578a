# Self-play, as in tictactoe.yaml.
total_steps: 600_000
env: {id: "pettingzoo:classic.connect_four_v3", count: 64}
algorithm: {name: ppo, rollout_steps: 64, epochs: 4, minibatches: 8, learning_rate: 1e-3, entropy_weight: 0.03, normalize_observations: false}
network: {hidden: [128, 128], activation: relu}
self_play: {pool: 20}
eval: {every_steps: 100_000, episodes: 500}

# The full two-player game on a network small enough for a CPU. It learns to score, not to play well.
total_steps: 30_720_000
env: {id: Hanabi-v0, count: 128, options: {belief: true}}
algorithm: {name: r2d2, method: vdn, rollout_steps: 4, batch_size: 16, learning_rate_schedule: linear}
network: {hidden: [128], lstm: [128]}
replay: {capacity: 16_384, warmup: 1000}
eval: {every_steps: 1_536_000, episodes: 1000}
checkpoint: {every_steps: 3_072_000}

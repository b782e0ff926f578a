# The speaker sees the goal and cannot move; the listener moves and hears only the speaker. Each has its own networks.
total_steps: 200_000
env: {id: "pettingzoo:mpe2.simple_speaker_listener_v4", count: 32}
algorithm: {name: mappo, rollout_steps: 25, epochs: 10, minibatches: 5, learning_rate: 1e-3, gamma: 0.95}
eval: {every_steps: 25_000, episodes: 100}

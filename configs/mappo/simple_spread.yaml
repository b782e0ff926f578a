# Three agents cover three landmarks without colliding. Random play gets -26 an agent.
total_steps: 1e6
env: {id: "pettingzoo:mpe2.simple_spread_v3", count: 32}
algorithm: {name: mappo, rollout_steps: 25, epochs: 10, minibatches: 5, learning_rate: 1e-3, gamma: 0.95}
eval: {every_steps: 100_000, episodes: 100}

# Pong on the Nature network, with double Q-learning, duelling heads, 3-step returns and priorities. 21 is perfect.
total_steps: 2e6
env: {id: "ale:pong", count: 4}
algorithm: {name: dqn, dueling: true, clip_rewards: true}
replay: {capacity: 100_000, priority_exponent: 0.5, compress: true, save: newest}
eval: {every_steps: 100_000, episodes: 8}

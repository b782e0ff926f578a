# Build nim.c first; its opening comment says how. It is scored against random play.
total_steps: 200_000
env: {id: "plugin:./libnim.so", count: 32}
algorithm: {name: ppo, rollout_steps: 32, epochs: 4, normalize_observations: false}
self_play: {pool: 5}
eval: {episodes: 200}

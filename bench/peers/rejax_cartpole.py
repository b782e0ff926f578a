"""Prints the rate of rejax's PPO with the settings of workloads/cartpole.yaml, once JAX has compiled the whole job."""

import time

import jax
import rejax

STEPS = 512_000

if __name__ == "__main__":
    ppo = rejax.PPO.create(
        env="CartPole-v1",
        agent_kwargs={"hidden_layer_sizes": (64, 64), "activation": "tanh"},
        total_timesteps=STEPS,
        num_envs=8,
        num_steps=128,
        num_epochs=4,
        num_minibatches=4,
        learning_rate=2.5e-4,
        max_grad_norm=0.5,
        ent_coef=0.0,
        eval_freq=STEPS,
        skip_initial_evaluation=True,
    ).replace(eval_callback=lambda *_: ())
    key = jax.random.PRNGKey(1)
    train = jax.jit(ppo.train).lower(key).compile()
    start = time.perf_counter()
    jax.block_until_ready(train(key))
    print(STEPS / (time.perf_counter() - start))

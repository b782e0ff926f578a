"""PPO (ppo2) and A2C in PyTorch, in float64, fed with the transitions and minibatch order of a Lockstep run."""

import numpy as np
import torch
from torch_agents import Agent, BeaconAgent, decode


class Ppo:
    def __init__(self, config, state):
        self.config = config
        self.settings = config["algorithm"]
        self.passed_bounds = False
        self.steps, self.slots = self.settings["rollout_steps"], config["env"]["count"]
        width = decode(config["env"], state["observations"], self.steps + 1, self.slots)[0].shape[-1]
        self.agent = (BeaconAgent if config["env"]["id"] == "Beacon-v0" else Agent)(config, width, state)
        self.memory = torch.zeros(self.slots, self.agent.memory_width).double()
        self.optimizer = self.make_optimizer()
        self.seen = np.zeros((0, width))
        self.returns_seen = []
        self.discounted = np.zeros(self.slots)
        self.first_gradient = None

    def make_optimizer(self):
        return torch.optim.Adam(self.agent.parameters(), eps=self.settings["adam_epsilon"])

    def inputs(self, observations):
        pixels, vectors = np.split(observations, [self.agent.pixels], axis=-1)
        seen = self.seen[:, self.agent.pixels :]
        if self.settings["normalize_observations"]:
            mean, variance = (seen.mean(0), seen.var(0) + 1e-8) if len(seen) else (0, 1)
            vectors = np.clip((vectors - mean) / np.sqrt(variance), -10, 10)
        return torch.tensor(np.concatenate([pixels / 255, vectors], axis=-1))

    def scaled(self, rewards, ended):
        if not self.settings["normalize_rewards"]:
            return rewards
        for step in range(self.steps):
            self.discounted = self.discounted * self.settings["gamma"] + rewards[step]
            self.returns_seen.append(self.discounted.copy())
            self.discounted[ended[step]] = 0
        return np.clip(rewards / np.sqrt(np.var(self.returns_seen) + 1e-8), -10, 10)

    def advantages(self, dump, values, final_values):
        terminated, truncated = (dump[name].reshape(self.steps, -1) != 0 for name in ("terminated", "truncated"))
        rewards = self.scaled(dump["rewards"].reshape(self.steps, -1).astype(np.float64), terminated | truncated)
        following = np.where(terminated, 0, np.where(truncated, final_values, values[1:]))
        errors = rewards + self.settings["gamma"] * following - values[:-1]
        decay = self.settings["gamma"] * self.settings["gae_lambda"] * ~(terminated | truncated)
        for step in reversed(range(self.steps - 1)):
            errors[step] += decay[step] * errors[step + 1]
        return torch.tensor(errors)

    def scheduled(self, name, remaining):
        return self.settings[name] * (remaining if self.settings[f"{name}_schedule"] == "linear" else 1)

    def unroll(self, inputs, memory, going_on):
        steps = []
        for seen, kept in zip(inputs, going_on, strict=True):
            steps.append(self.agent(seen, memory))
            memory = steps[-1][2] * kept
        return map(torch.stack, zip(*steps, strict=True))

    def learn(self, dump, remaining):
        """One iteration. Returns the number of updates and the mean of each loss term."""
        env = self.config["env"]
        observations, legal = decode(env, dump["observations"], self.steps + 1, self.slots)
        inputs = self.inputs(observations)
        finals = self.inputs(decode(env, dump["final_observations"], self.steps, self.slots)[0])
        going_on = torch.tensor((dump["terminated"] | dump["truncated"]) == 0).view(self.steps, self.slots, 1)
        legal, actions = (
            torch.tensor(legal[:-1]),
            torch.tensor(dump["actions"]).double().view(self.steps, self.slots, -1),
        )
        with torch.no_grad():
            outputs, values, memories = self.unroll(inputs[:-1], self.memory, going_on)
            before = torch.cat([self.memory[None], memories * going_on])
            self.memory = before[-1]
            final_values = torch.stack([self.agent(*step)[1] for step in zip(finals, memories, strict=True)])
            all_values = torch.cat([values, self.agent(inputs[-1], self.memory)[1][None]])
            advantages = self.advantages(dump, all_values.numpy(), final_values.numpy())
            old_log_probabilities = self.agent.score(outputs, legal, actions)[0]
        batch = (inputs, before, going_on, legal, actions, old_log_probabilities, values, advantages)

        self.optimizer.param_groups[0]["lr"] = self.scheduled("learning_rate", remaining)
        terms, updates = [], 0
        for steps in dump["order"].reshape(-1, self.steps // self.settings["minibatches"], self.slots):
            assert self.agent.memory_width == 0 or (np.diff(steps, axis=0) == 1).all()
            minibatch = (part[steps, np.arange(self.slots)] for part in batch)
            terms.append(self.backward(*minibatch, self.scheduled("clip_range", remaining)))
            if self.settings["target_kl"] and terms[-1]["approx_kl"] > 1.5 * self.settings["target_kl"]:
                break
            if self.settings["max_gradient_norm"]:
                torch.nn.utils.clip_grad_norm_(self.agent.parameters(), self.settings["max_gradient_norm"])
            self.optimizer.step()
            updates += 1
        self.seen = np.concatenate([self.seen, observations[:-1].reshape(-1, self.seen.shape[1])])
        return updates, {name: np.mean([term[name] for term in terms]) for name in terms[0]}

    def terms(self, log_probabilities, old_log_probabilities, values, old_values, returns, advantages, clip):
        ratio = (log_probabilities - old_log_probabilities).exp()
        squared = (values - returns) ** 2
        if self.settings["clip_value"]:
            squared = torch.max(squared, (old_values + (values - old_values).clamp(-clip, clip) - returns) ** 2)
        return {
            "policy_loss": -torch.min(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages).mean(),
            "value_loss": 0.5 * squared.mean(),
            "approx_kl": (ratio - 1 - ratio.log()).mean(),
            "clip_fraction": ((ratio - 1).abs() > clip).double().mean(),
        }

    def backward(self, inputs, memories, going_on, legal, actions, old_log_probabilities, old_values, advantages, clip):
        returns = old_values + advantages
        if self.settings["normalize_advantages"]:
            advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        outputs, values, _ = self.unroll(inputs, memories[0], going_on)
        log_probabilities, entropy = self.agent.score(outputs, legal, actions)
        terms = self.terms(log_probabilities, old_log_probabilities, values, old_values, returns, advantages, clip)
        terms["entropy"] = entropy.mean()
        loss = terms["policy_loss"] + self.settings["value_weight"] * terms["value_loss"]
        if self.settings.get("bounds_weight"):
            kinds = [kind for kind, size in self.agent.heads for _ in range(size)]
            excess = (outputs[..., [kind == "continuous" for kind in kinds]].abs() - 1).relu()
            self.passed_bounds = self.passed_bounds or bool(excess.any())
            loss = loss + self.settings["bounds_weight"] * excess.square().sum(-1).mean()
        self.optimizer.zero_grad()
        (loss - self.settings["entropy_weight"] * terms["entropy"]).backward()
        if self.first_gradient is None:
            self.first_gradient = {name: own.grad.numpy().ravel().copy() for name, own in self.agent.named_parameters()}
        return {name: term.item() for name, term in terms.items()}


class A2c(Ppo):
    """baselines' a2c: the plain policy gradient, and TensorFlow's RMSProp."""

    def __init__(self, config, state):
        one_step = {
            "epochs": 1,
            "minibatches": 1,
            "target_kl": None,
            "clip_range": 0,
            "clip_range_schedule": "constant",
        }
        super().__init__(config | {"algorithm": config["algorithm"] | one_step}, state)

    def make_optimizer(self):
        optimizer = torch.optim.SGD(self.agent.parameters())
        mean_squares = {own: torch.ones_like(own) for own in self.agent.parameters()}

        def rescale(*_):
            for own, mean_square in mean_squares.items():
                mean_square.lerp_(own.grad**2, 1 - self.settings["rmsprop_decay"])
                own.grad /= (mean_square + self.settings["rmsprop_epsilon"]).sqrt()

        optimizer.register_step_pre_hook(rescale)
        return optimizer

    def terms(self, log_probabilities, _old_log_probabilities, values, _old_values, returns, advantages, _clip):
        return {
            "policy_loss": -(advantages * log_probabilities).mean(),
            "value_loss": 0.5 * ((values - returns) ** 2).mean(),
        }

"""Each agent's steps, rewards, advantages and gradient, worked out from the script of agent_toys.py with PyTorch."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from agent_toys import AGENTS, JOINS, LENGTH, MOVERS, endings_after, observation_of, reward_of, state_of
from harness import CARTPOLE, probe
from python_harness import variables

STEPS, ITERATIONS, SLOTS, GAMMA, LAMBDA, ENTROPY = 5, 6, 2, 0.9, 0.8, 0.1
ENDINGS = {None: 0, "terminated": 1, "truncated": 2}
PADDING = 3


@dataclass
class Turn:
    seen: np.ndarray  # by the critic; the policy sees the first three numbers
    is_first: bool
    reward: float = 0
    ending: str | None = None
    following: np.ndarray | None = None
    iteration: int | None = None  # that learns from it: the one in which its outcome is known
    taken_in: int = 0


def critic_view(agent, step, episode, present, critic):
    seat, own = AGENTS.index(agent), observation_of(agent, step, episode)
    if critic == "own":
        return own
    if critic == "state":
        return np.concatenate([own, np.eye(3)[seat], state_of(step)])
    others = [AGENTS[(seat + later) % 3] for later in (1, 2)]
    seen = [observation_of(other, step, episode) * (other in present) for other in others]
    return np.concatenate([own, *seen, [other in present for other in others]])


def turns_of(agent, in_turns, critic):
    turns, is_open = [], False
    for time in range(STEPS * ITERATIONS + 1):
        episode, step = divmod(time, LENGTH)
        gone = {name for earlier in range(step) for name in endings_after(earlier, episode)}
        present = {name for name in AGENTS if JOINS[name] <= step} - gone
        if agent in present and (not in_turns or MOVERS[step] == agent[0]):
            seen = critic_view(agent, step, episode, present, critic)
            if is_open:
                turns[-1].following, turns[-1].iteration = seen, (time - 1) // STEPS
            turns.append(Turn(seen, not is_open, taken_in=time // STEPS))
            is_open = True
        if not is_open:
            continue
        turns[-1].reward += reward_of(agent, step)
        if ending := (endings := endings_after(step, episode)).get(agent):
            left = {name for name in present if endings.get(name) != "terminated"}
            turns[-1].following = critic_view(agent, step + 1, episode, left, critic)
            turns[-1].ending, turns[-1].iteration, is_open = ending, time // STEPS, False
    return turns


class Trunk:
    def __init__(self, dump, name):
        def weights(layer, part, rows):
            values = torch.tensor(dump[f"parameters/{layer}.{part}"], dtype=torch.float64, requires_grad=True)
            self.parameters[f"{layer}.{part}"] = values
            return values.view(rows, -1) if "weight" in part else values

        self.parameters = {}
        outputs = 3 if name == "policy" else 1
        self.first = weights(f"{name}.0", "weight", 8), weights(f"{name}.0", "bias", 8)
        self.last = weights(f"{name}.2", "weight", outputs), weights(f"{name}.2", "bias", outputs)
        parts = ["weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0"]
        is_recurrent = f"parameters/{name}_lstm.0.bias_ih_l0" in dump
        self.lstm = [weights(f"{name}_lstm.0", part, 16) for part in parts if is_recurrent]

    def __call__(self, seen, state):
        hidden = torch.nn.functional.linear(torch.tensor(seen).double()[None], *self.first).tanh()
        if self.lstm:
            state = torch.lstm_cell(hidden, state or [torch.zeros(1, 4).double()] * 2, *self.lstm)
            hidden = state[0]
        return torch.nn.functional.linear(hidden, *self.last)[0], state


def estimate(turns, value):
    """Each turn's value and advantage, with sums that stop at the end of its iteration."""
    state, values, errors = None, [], []
    for turn in turns:
        own, state = value(turn.seen, None if turn.is_first else state)
        ahead = 0 if turn.following is None or turn.ending == "terminated" else value(turn.following, state)[0].item()
        values.append(own)
        errors.append(turn.reward + GAMMA * ahead - own.item())
    for number in reversed(range(len(turns) - 1)):
        if not turns[number].ending and turns[number].iteration == turns[number + 1].iteration:
            errors[number] += GAMMA * LAMBDA * errors[number + 1]
    return values, errors


@pytest.mark.parametrize(
    ("task", "critic", "lstm"),
    [("InTurns", "own", []), ("InTurns", "others", [4]), ("Together", "state", []), ("Together", "others", [4])],
)
def test_deaths_late_arrivals_and_turns_across_rollouts(task, critic, lstm):
    # With a learning rate of 0 one network values every turn, and the first gradient is still the real one.
    settings = f"name: {'ppo' if critic == 'own' else 'mappo'}, rollout_steps: {STEPS}, epochs: 1, minibatches: 1"
    settings += f", gamma: {GAMMA}, gae_lambda: {LAMBDA}, entropy_weight: {ENTROPY}, learning_rate: 0"
    settings += ", normalize_observations: false, normalize_rewards: false"
    (dumps,) = probe(
        CARTPOLE,
        f"env={{id: 'python:agent_toys:{task}', count: {SLOTS}, options: {{has_state: {critic == 'state'}}}}}",
        f"algorithm={{{settings}}}",
        f"network={{hidden: [8], lstm: {lstm}}}",
        *[f"total_steps={STEPS * SLOTS * ITERATIONS}", "eval.episodes=0", "actors.threads=1"],
        env=variables(),
    )
    policy, value = Trunk(dumps[0], "policy"), Trunk(dumps[0], "value")
    samples, carried = [], 0
    for seat, agent in enumerate(AGENTS):
        turns = turns_of(agent, task == "InTurns", critic)
        values, advantages = estimate(turns, value)
        for (iteration, dump), slot in itertools.product(enumerate(dumps[:-1]), range(SLOTS)):
            found = {
                name: dump[f"trajectory/agents/{name}"].reshape(STEPS, SLOTS, 3)[:, slot, seat]
                for name in ("rewards", "endings", "advantages", "actions", "log_probabilities")
            }
            own = [number for number, turn in enumerate(turns) if turn.iteration == iteration]
            endings = [ENDINGS[turns[number].ending] for number in own]
            assert found["endings"].tolist() == endings + [PADDING] * (STEPS - len(own))
            assert found["rewards"][: len(own)].tolist() == [turns[number].reward for number in own]
            np.testing.assert_allclose(found["advantages"][: len(own)], [advantages[n] for n in own], atol=2e-5)
            carried += sum(turns[number].taken_in < iteration for number in own)
            state = None
            for place, number in enumerate(own if iteration == 0 else []):
                logits, state = policy(turns[number].seen[:3], state)
                choice = torch.distributions.Categorical(logits=logits)
                log_probability = choice.log_prob(torch.tensor(found["actions"][place]))
                assert found["log_probabilities"][place] == pytest.approx(log_probability.item(), abs=1e-6)
                samples.append((log_probability, choice.entropy(), values[number][0], advantages[number]))
    assert (carried > 0) == (task == "InTurns")

    log_probabilities, entropies, values = (torch.stack(column) for column in list(zip(*samples, strict=True))[:3])
    advantages = torch.tensor([sample[3] for sample in samples], dtype=torch.float64)
    standardized = (advantages - advantages.mean()) / advantages.std(correction=0)
    value_loss = 0.5 * (values - values.detach() - advantages).square()
    (-standardized * log_probabilities - ENTROPY * entropies + 0.5 * value_loss).sum().backward()
    for name, own in (policy.parameters | value.parameters).items():
        np.testing.assert_allclose(dumps[0][f"first_gradient/{name}"], own.grad, atol=2e-4, rtol=1e-4, err_msg=name)

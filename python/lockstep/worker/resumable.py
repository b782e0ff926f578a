"""Single environments whose episodes go on after a resume: by their own state, or by playing them again."""

from __future__ import annotations

from typing import Any

from . import episode_records, plain_data
from .agents import JointEnv
from .config import EnvConfig
from .episode_records import Outcome, Record
from .exchange import Exchange
from .layers import Layers, layers_of
from .singles import SingleSlots
from .slots import TRACED_STEPS, Info
from .snapshots import GLOBALS, Snapshots, are_stateless, state_owner
from .trace import numbers_in


class ResumableSlots(SingleSlots):
    """self.resuming says how. It is what describe_resuming() of the trial worker gave."""

    def __init__(self, exchange: Exchange, config: EnvConfig, description: Any, numbers: list[int]) -> None:
        super().__init__(exchange, config, description, numbers)
        self.is_trial = description is None
        self.snapshots: dict[int, Snapshots] = {}
        self.starts: dict[int, tuple[int | None, dict[str, Any]]] = {}  # the seed, and a snapshot before the reset
        self.before_first_reset: dict[str, Any] = {}

    def find_snapshots(self, slot: int, uses_own_state: bool) -> Snapshots:
        return Snapshots(self.all_layers(slot), self.samplers[slot], uses_own_state)

    def all_layers(self, slot: int) -> Layers:
        env = self.envs[slot]
        return [env, *env.layers()] if isinstance(env, JointEnv) else layers_of(env)

    def examine(self, slot: int) -> None:
        super().examine(slot)
        if self.exchange.layout["state_bytes"]:
            self.snapshots[slot] = self.find_snapshots(slot, self.resuming["uses_own_state"])

    def start_episode(self, slot: int, seed: int | None) -> tuple[Any, Info]:
        if slot in self.snapshots:
            if not self.resuming["needs_only_state"]:
                self.starts[slot] = seed, self.snapshots[slot].take(self.resuming["generators"])
        elif self.is_trial and not self.before_first_reset:
            snapshots = self.find_snapshots(slot, False)
            self.before_first_reset = snapshots.generator_states(snapshots.places)
        return super().start_episode(slot, seed)

    def saved_generators(self, snapshots: Snapshots) -> list[str]:
        """A checkpoint has them all, but for shared ones that the environment has not been seen to use."""
        return [key for key in snapshots.places if key not in GLOBALS or key in self.resuming["generators"]]

    def describe_resuming(self, notes: list[str]) -> Any:
        snapshots = self.find_snapshots(0, False)
        now = snapshots.generator_states(self.before_first_reset)
        drawn = [key for key in now if plain_data.dumps(now[key]) != plain_data.dumps(self.before_first_reset[key])]
        self.resuming = {"generators": sorted({*snapshots.held_by_layers, *drawn})}
        layers = self.all_layers(0)
        owner = state_owner(layers)
        try:
            fault = "" if owner is None else self.fault_of_own_state(are_stateless(layers[:owner]))
        except Exception as error:  # methods of these names may be meant for something else
            fault = f"{self.activity} raised {error!r:.200}"
        uses_own_state = owner is not None and not fault
        if owner is not None:
            notes.append(
                f"get_state() is not used for resuming, since {fault}."
                if fault
                else "Resuming uses the environment's get_state() and set_state()."
            )
        needs_only_state = uses_own_state and are_stateless(layers[:owner])
        snapshots = self.find_snapshots(0, uses_own_state)
        snapshot_bytes = len(plain_data.dumps(snapshots.take(self.saved_generators(snapshots))))
        limits = [limit._max_episode_steps for limit in snapshots.time_limits]
        return self.resuming | {
            "uses_own_state": uses_own_state,
            "needs_only_state": needs_only_state,
            "state_bytes": snapshot_bytes * (1 if needs_only_state else 2),
            "longest_episode": 0 if needs_only_state else int(min(limits)) if limits else None,
        }

    def fault_of_own_state(self, is_complete: bool) -> str:
        """Steps twice from one state, the second time after another episode has begun."""
        snapshots = self.find_snapshots(0, True)

        def play(row: Any) -> list[bytes]:
            self.activity = "step()"
            seen = []
            for _ in range(TRACED_STEPS):
                observation, ended, _ = self.trial_step(row)
                seen.append(numbers_in(observation))
                if ended or self.mask_source:  # the same action may not be legal again
                    break
            return seen

        self.trial_reset()
        row = self.trial_row(*self.last_start())
        self.activity = "get_state()"
        snapshot = snapshots.take(self.saved_generators(snapshots))
        try:
            snapshot = plain_data.loads(plain_data.dumps(snapshot))
        except TypeError as error:
            return f"{error}; give numbers, text, bytes and arrays, in lists, tuples and dicts"
        if not is_complete:  # it is then taken before each reset, and a resume checks the result
            self.activity = "set_state()"
            snapshots.restore(snapshot)
            return ""
        first = play(row)
        self.seeded_reset(0, 1)
        self.activity = "set_state()"
        snapshots.restore(snapshot)
        return "" if play(row) == first else "the steps after set_state() were not those after get_state()"

    def save(self, one: range) -> None:
        slot = self.exchange.current_slot[0] = one.start
        self.activity = "get_state()"
        snapshots = self.snapshots[slot]
        generators = self.saved_generators(snapshots)
        if self.resuming["needs_only_state"]:
            state = {"now": snapshots.take(generators)}
        else:
            state = {"start": self.starts[slot], "generators": snapshots.generator_states(generators)}  # type: ignore[dict-item]
        progress = {"progress": self.exchange.progress.tolist()} if self.curricula else {}
        episode_records.write_state(self.exchange, state | progress)

    def load(self, one: range) -> None:
        slot = self.exchange.current_slot[0] = one.start
        record = episode_records.read(self.exchange, slot)
        try:
            self.exchange.outcomes[slot] = self.go_on_from(slot, record)
        except Exception:  # an episode that has gone another way may meet an action that it refuses
            self.exchange.outcomes[slot] = Outcome.DIFFERS
        self.told = None

    def go_on_from(self, slot: int, record: Record) -> Outcome:
        if record.state is None or ("now" in record.state) != self.resuming["needs_only_state"]:
            return Outcome.NO_RECORD
        if "now" in record.state:
            self.snapshots[slot].restore(record.state["now"])
            return Outcome.RESUMED
        if record.steps > len(record.actions):
            return Outcome.TOO_LONG
        return Outcome.RESUMED if self.play_again(slot, record) else Outcome.DIFFERS

    def tell_past_progress(self, slot: int, record: Record, steps_since: int) -> None:
        """As it stood at a step that had this many after it."""
        if "progress" in record.state and self.curricula:
            step, total_steps, steps_per_iteration, rollout_steps = record.state["progress"]
            step = max(step - steps_since // rollout_steps * steps_per_iteration, 0)
            if self.told != (step, total_steps):
                self.told = step, total_steps
                self.curricula[slot](step, total_steps)

    def play_again(self, slot: int, record: Record) -> bool:
        """Whether that ends in the saved observation."""
        seed, snapshot = record.state["start"]
        self.told = None
        if seed is not None:
            self.samplers[slot].seed(seed)
        self.snapshots[slot].restore(snapshot)
        self.tell_past_progress(slot, record, record.steps)
        observation, info = self.start_episode(slot, seed)
        for step in range(record.steps):
            self.tell_past_progress(slot, record, record.steps - 1 - step)
            row = record.actions[step : step + 1]
            if self.mask_source and not self.actions.is_legal(row[0], self.mask_of(slot, observation, info)):
                return False
            observation, _, terminated, truncated, info = self.envs[slot].step(self.actions.each(row)[0])
            if terminated or truncated:
                return False
        self.publish(slot, observation, info)
        self.snapshots[slot].set_generators(record.state["generators"])
        return episode_records.observation_of(self.exchange, slot) == record.observation

    def resume(self, slots: range) -> None:
        for slot in slots:
            if self.exchange.outcomes[slot] != Outcome.RESUMED:
                self.reset(range(slot, slot + 1))

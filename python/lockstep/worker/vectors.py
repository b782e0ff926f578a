"""Slots that lie in native vector environments, and are copied a batch at a time."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv

from . import factories, masks, shared_steps
from .actions import legal_row
from .config import EnvConfig
from .exchange import ALL_SLOTS, Exchange
from .gpu_arrays import to_host
from .layers import curricula_of, layers_of, owner_of, paths_of, slots_of
from .observations import Array, Refusal
from .pools import (
    SET_BY_LOCKSTEP,
    GymnasiumPool,
    Info,
    Pool,
    Row,
    SameStepPool,
    gymnasium_pools,
    own_part,
    refuse_options,
    registered_pools,
)
from .slots import SUCCESS, Slots, seed_globals


def make_pools(config: EnvConfig, count: int) -> list[Pool]:
    """One for all slots, or one for each. A package is imported only when it is wanted."""
    name, options = config.id, config.options()
    if config.family == "envpool":
        from .envpool import EnvPool

        return [EnvPool(name, options, count)]
    if config.family == "python":
        refuse_options(options, {"num_envs": SET_BY_LOCKSTEP["num_envs"]})
        return gymnasium_pools(lambda number: factories.make_vector(name, options, number), count, config.autoreset)
    if config.family == "gymnasium":
        spec = gymnasium.spec(config.versioned_id())
        if spec.vector_entry_point != "ale_py.vector_env:AtariVectorEnv":
            return registered_pools(spec, options, count, config.autoreset)
        options = spec.kwargs | options
        name = options.pop("game")
        options.pop("render_mode", None)
        config.renders = False
    from .ale import AlePool

    return [AlePool(name, options, count)]


def mask_method(env: Any, name: str, only_innermost: bool) -> Callable[[], Any] | None:
    """It gives a mask for each of a vector environment's slots."""
    layers = layers_of(env)[-1 if only_innermost else 0 :]
    if (owner := owner_of(layers, name)) is not None:
        method: Callable[[], Any] = getattr(layers[owner], name)
        return method
    if only_innermost:
        return None
    innermost = layers[-1]
    if isinstance(innermost, AsyncVectorEnv):
        slots_have_it = all(innermost.call("has_wrapper_attr", name))
    else:
        slots_have_it = any(single.has_wrapper_attr(name) for single in slots_of(env))
    return (lambda: innermost.call(name)) if slots_have_it else None


def on_host(method: Callable[[], Any]) -> Callable[[], Any]:
    return lambda: to_host(method())


class VectorSlots(Slots):
    def __init__(self, exchange: Exchange, config: EnvConfig, description: Any, numbers: list[int]) -> None:
        super().__init__(exchange, config, description, numbers)
        self.pools: list[Pool] = []

    def make(self, slots: range) -> None:
        """A vector environment cannot grow, so the slots that a trial worker has already are made again."""
        self.close()
        self.exchange.current_slot[0] = ALL_SLOTS
        seed_globals(self.numbers[0])
        with self.blaming_config("making the environment"):
            self.pools = make_pools(self.config, slots.stop)
            for pool in self.pools:
                self.replace_normalizers(pool.env)
        self.curricula = [method for pool in self.pools for method in curricula_of(pool.env)]
        self.pool_size = slots.stop // len(self.pools)
        self.read_actions(self.pools[0].env.single_action_space)
        self.activity = "reset()"
        for pool in self.pools:
            self.start = Row(*pool.reset([0] * self.pool_size), 0)
        self.examine(self.pools[0].env)
        self.find_records()

    def examine(self, env: Any) -> None:
        def method_of(env: Any, name: str) -> Any:
            return mask_method(env, name, self.config.mask == "standard")

        self.layers = paths_of(env)[0]
        self.read_observations(env.single_observation_space, lambda name: bool(method_of(env, name)), self.start.info)
        source = self.mask_source
        self.mask_methods = [method_of(pool.env, source.name) for pool in self.pools if source and self.masks_by_method]
        if library := self.pools[0].library:
            self.mask_methods = [on_host(method) for method in self.mask_methods]
            for asked in filter(None, (self.goals.compute_reward, self.goals.compute_terminated) if self.goals else ()):
                asked.compute = library.on_goals(asked.compute)
        self.info_keys = (SUCCESS, masks.KEY, *([source.name] if source else []))
        self.agree_on(self.spaces_found(source is not None, self.pools[0].stacks_frames))

    def notes(self) -> list[str]:
        pool = self.pools[0]
        lines = [*super().notes(), *([pool.note] if pool.note else [])]
        if self.masks_by_method and isinstance(pool, SameStepPool):
            lines.append(
                "After a restart within the step, a truncated episode's last observation gets the mask in "
                f"info['final_info'][{masks.KEY!r}], or else that of the step before."
            )
        return lines

    def unbatched(self, row: Row) -> tuple[Any, Info]:
        return row.observation(self.observation_space), row.told(*self.info_keys)

    def ask_for_mask(self, slot: int) -> Any:
        return own_part(self.mask_methods[slot // self.pool_size](), slot % self.pool_size)

    def last_start(self) -> tuple[Any, Info]:
        return self.unbatched(self.start)

    def trial_reset(self) -> None:
        seed_globals(0)
        self.start = Row(*self.reset_pool(self.pools[0], [0]), 0)

    def trial_step(self, row: Array) -> tuple[Any, bool, Info]:
        pool = self.pools[0]
        step = pool.step(self.actions.batched(row))
        ended = bool(step.terminated[0] or step.truncated[0])
        end = pool.ending(step, 0) if ended else Row(step.observations, step.info, 0)
        observation, info = self.unbatched(end)
        if self.goals:  # compute_reward may read any of it
            with contextlib.suppress(LookupError, TypeError):  # not all of it need be a batch
                info = own_part(end.info, 0)
        return observation, ended, info

    def describe_gpu_arrays(self) -> dict[str, Any]:
        pool = self.pools[0]
        if not isinstance(pool, GymnasiumPool) or pool.library is None:
            return {}
        self.activity = "reset()"
        self.trial_reset()
        actions = pool.library.to_device(self.actions.batched(self.trial_row(*self.last_start())))
        batches = [pool.reset_in_place([0])[0]]
        self.activity = "step()"
        batches.append(pool.env.step(actions)[0])
        with self.blaming_config("examining the arrays"):
            return {"gpu_arrays": shared_steps.describe(self, pool, pool.library, batches)}

    def try_gpu(self) -> str:
        """Of a trial worker, before it is measured: steps all its slots, and describes their card."""
        for pool, part in self.parts(range(self.pool_size * len(self.pools))) * 2:
            self.begin("reset()", part)
            batch = pool.reset([0] * self.pool_size)
            rows = []
            for number in range(self.pool_size):
                slot, start = part.start + number, Row(*batch, number)
                mask = self.mask_of(slot, *self.unbatched(start)) if self.mask_source else None
                rows.append(legal_row(self.description["actions"], mask))
            self.activity = "step()"
            pool.step(self.actions.batched(np.concatenate(rows)))
        if (library := self.pools[0].library) is None:
            raise Refusal("the observations were on a GPU with one slot, and with more are not")
        return json.dumps(library.card.describe())

    def parts(self, slots: range) -> list[tuple[Pool, slice]]:
        size = self.pool_size
        return [(self.pools[first // size], slice(first, first + size)) for first in slots[::size]]

    def begin(self, activity: str, part: slice) -> None:
        self.activity = activity
        self.exchange.current_slot[0] = part.start if self.pool_size == 1 else ALL_SLOTS

    def reset_pool(self, pool: Pool, seeds: list[int]) -> tuple[Any, Info]:
        """EnvPool makes its environment again, and the layers must not keep the earlier one in memory."""
        self.layers = []
        start = pool.reset(seeds)
        self.layers = paths_of(self.pools[0].env)[0]
        return start

    def reset(self, slots: range) -> None:
        for pool, part in self.parts(slots):
            self.begin("reset()", part)
            seeds = self.exchange.seeds[part].tolist()
            seed_globals(seeds[0])
            self.publish_batch(part, *self.reset_pool(pool, seeds), [])
            self.ask_for_masks(part)

    def step(self, slots: range) -> None:
        shared = self.exchange
        for pool, part in self.parts(slots):
            self.begin("step()", part)
            step = pool.step(self.actions.batched(shared.actions[part]))
            shared.rewards[part] = step.rewards
            shared.terminated[part] = step.terminated
            shared.truncated[part] = step.truncated
            if self.info_totals:
                self.info_totals.add_batch(step.info, step.terminated, step.truncated)
            ended = (shared.terminated[part] | shared.truncated[part]).nonzero()[0].tolist()
            self.publish_batch(part, step.observations, step.info, ended)
            if ended:
                for number in ended:
                    end = self.unbatched(pool.ending(step, number))
                    self.end_episode(part.start + number, *end, pool.has_restarted(step))
                    shared.game_goes_on[part.start + number] = pool.game_goes_on(step, number)
                self.activity = "reset()"
                for number, start in zip(ended, pool.restart(step, ended), strict=True):
                    self.publish_start(part.start + number, start)
            self.ask_for_masks(part)

    def publish_start(self, slot: int, start: Row) -> None:
        observation, info = self.unbatched(start)
        if not self.masks_by_method:
            return self.publish(slot, observation, info)
        for entry, rows in self.observations:  # its mask follows with the others'
            entry.write(rows, slot, observation)

    def publish_batch(self, part: slice, observations: Any, info: Info, ended: list[int]) -> None:
        for entry, rows in self.observations:
            entry.write_batch(rows[part], observations)
        if self.mask_source and not self.masks_by_method:
            for number in set(range(self.pool_size)).difference(ended):
                slot = part.start + number
                masks.write(self.mask_rows[slot], self.mask_of(slot, *self.unbatched(Row(observations, info, number))))
        elif self.may_miss_mask and masks.KEY in info:
            raise masks.given_late()

    def ask_for_masks(self, part: slice) -> None:
        if self.masks_by_method:
            given = self.mask_methods[part.start // self.pool_size]()
            for number, row in enumerate(self.mask_rows[part]):
                masks.write(row, self.actions.flat_mask(own_part(given, number)))

    def render(self, slot: int) -> Any:
        pool, number = (0, slot) if len(self.pools) == 1 else (slot, 0)
        return to_host(self.pools[pool].env.render())[number]

    def close(self) -> None:
        self.goals, self.layers, self.mask_methods, self.curricula = None, [], [], []  # they hold on to pools
        with contextlib.ExitStack() as stack:  # closes the rest even if one raises
            while self.pools:
                stack.callback(self.pools.pop().close)

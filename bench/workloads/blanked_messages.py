"""simple_speaker_listener in which the listener hears nothing: the baseline that learned messages must beat."""

from typing import Any

from mpe2 import simple_speaker_listener_v4  # type: ignore[import-not-found,import-untyped,unused-ignore]

MESSAGE = 3  # the last numbers of the listener's observation


def make_env(**options: Any) -> Any:
    env = simple_speaker_listener_v4.parallel_env(**options)
    step = env.step

    def step_without_messages(actions: dict[str, Any]) -> Any:
        outcome = step(actions)
        outcome[0]["listener_0"][-MESSAGE:] = 0
        return outcome

    env.step = step_without_messages
    return env

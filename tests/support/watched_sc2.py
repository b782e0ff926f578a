"""pysc2's mock environment with something to see. Only workers import it, after pysc2 has been made importable."""

import toys
from pysc2.env import mock_sc2_env

AVAILABLE = [0, 3, 7, 331]  # no_op, select_rect, select_army, Move_screen


class Watched(mock_sc2_env.SC2TestEnv):
    """Checks and logs its actions. The map ends the first episode, and a step limit the later ones."""

    def __init__(self, **options):
        super().__init__(**options)
        self.endings = 0
        seen = self.next_timestep[0].observation
        seen["available_actions"] = AVAILABLE
        seen["feature_screen"][5, 1, 2] = 3  # player_relative
        seen["feature_screen"][6, 3, 0] = 1900  # unit_type
        seen["player"][1] = 50  # minerals
        self.next_timestep[0] = self.next_timestep[0]._replace(reward=2)

    def step(self, actions, step_mul=None):
        if call := actions[0]:
            assert call.function in AVAILABLE, "a masked action"
            taken = self.action_spec()[0].functions[call.function].args
            for values, argument in zip(call.arguments, taken, strict=True):
                assert all(0 <= value < size for value, size in zip(values, argument.sizes, strict=True))
            toys.log("calls", [call.function, call.arguments])
        [result] = super().step(actions, step_mul)
        self.endings += result.last()
        return [result._replace(discount=1.0) if result.last() and self.endings > 1 else result]

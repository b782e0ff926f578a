#include "env/builtin/task_tile.hpp"

#include "device/cpu/lanes.hpp"
#include "device/cpu/targets.hpp"
#include "kernels/tasks/acrobot.hpp"
#include "kernels/tasks/cartpole.hpp"
#include "kernels/tasks/mountain_car.hpp"
#include "kernels/tasks/pendulum.hpp"

namespace lockstep {

template <class Rules>
void TaskTile<Rules>::advance(const Rules& rules) {
  static const VectorSet set = widest_vector_set();
  const auto advance_all = [this, rules] {
    const Rules own = rules;  // which no store can change
    for (Index i = 0; i < kSlots; ++i) {
      typename Rules::State state;
      unrolled<kStateSize>([&](Index k) { state[k] = states[k][i]; });
      // Not const, since GCC keeps such objects in memory and then cannot vectorise.
      Outcome outcome = own.advance(state, std::span(&actions[i], 1));
      typename Rules::Observation observation = Rules::observe(state);
      unrolled<kStateSize>([&](Index k) { states[k][i] = state[k]; });
      unrolled<kObservationSize>([&](Index k) { observations[k][i] = static_cast<float>(observation[k]); });
      rewards[i] = outcome.reward;
      terminated[i] = outcome.terminated ? 1.0 : 0.0;
    }
  };
  visit_target(set, [&]<class Target>(Target) { Target::run(advance_all); });
}

template struct TaskTile<AcrobotRules>;
template struct TaskTile<CartPoleRules>;
template struct TaskTile<MountainCarRules>;
template struct TaskTile<PendulumRules>;

}  // namespace lockstep

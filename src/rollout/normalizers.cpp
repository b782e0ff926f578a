#include "rollout/normalizers.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

// The mean of the origins of the ranks that have samples.
void agree_on_origin(RunningMoments& moments, const Group& world) {
  std::vector<double> origin(moments.origin().begin(), moments.origin().end());
  origin.push_back(moments.is_empty() ? 0 : 1);
  world.all_reduce_sum(origin);
  const double ranks = std::max(origin.back(), 1.0);
  for (double& value : origin) value /= ranks;
  moments.move_origin(origin);
}

}  // namespace

void all_reduce_moments(RunningMoments& moments, const Group& world, const char* what) {
  if (!moments.has_samples()) agree_on_origin(moments, world);
  world.all_reduce_sum(moments.pending());
  if (!std::ranges::all_of(moments.pending(), [](double sum) { return std::isfinite(sum); })) {
    throw SharedError(ExitCode::kFailed,
                      fmt::format("an environment gave {} so large that its normaliser became NaN or infinite", what));
  }
  moments.update();
}

void update_observation_normalizer(Policy& policy, Device& device, const Group& world) {
  if (policy.loader().moments() == nullptr) return;
  all_reduce_moments(*policy.loader().moments(), world, "an observation");
  policy.loader().sync_to_device(device);
}

ObservationSums::ObservationSums(const MemoryScope& memory, ObservationLoader& loader, const Trajectory& trajectory,
                                 Bytes record_bytes)
    : loader_(loader),
      trajectory_(trajectory),
      records_{trajectory.observations, record_bytes, trajectory.endings.device.size()},
      sums_(memory, "normalizers/observations/sums", divide_up(records_.count, SumObservations::kChunk),
            3 * loader.moments()->width()) {}

void ObservationSums::queue(Device& device) const {
  loader_.queue_sums(device, records_, trajectory_.padded_endings(), sums_.matrix());
  sums_.queue(device);
}

void ObservationSums::add_to_moments() const {
  RunningMoments& moments = *loader_.moments();
  const std::span<const double> totals = sums_.totals();
  for (Index column = 0; column < moments.width(); ++column) {
    moments.start_at(column, totals[2 * moments.width() + column]);
    moments.add_sums(column, totals[column], totals[moments.width() + column]);
  }
  moments.count_samples(trajectory_.samples);
}

}  // namespace lockstep

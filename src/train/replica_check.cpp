#include "train/replica_check.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <string_view>

#include "core/progress.hpp"

namespace lockstep {
namespace {

constexpr double kNotFinite = -1;

bool holds_finite_numbers(std::span<const std::byte> bytes, DType type) {
  return visit_dtype(type, [&]<class Element>(Element) {
    const std::span values(reinterpret_cast<const Element*>(bytes.data()), bytes.size() / sizeof(Element));
    return std::ranges::all_of(values, [](Element value) { return std::isfinite(value); });
  });
}

}  // namespace

// Few enough bits for a double to hold.
double ReplicaCheck::digest(const StateEntry& entry, Device& device) const {
  std::uint64_t hash = 0;
  for (Bytes offset = 0; offset < entry.bytes(); offset += std::ssize(staging_)) {
    const Bytes count = std::min(std::ssize(staging_), entry.bytes() - offset);
    const std::span<std::byte> block = entry.device.empty() ? entry.host.subspan(offset, count) : staging_.first(count);
    if (!entry.device.empty()) {
      device.download(block, entry.device.subspan(offset, count));
      device.synchronize();
    }
    if (!holds_finite_numbers(block, entry.type)) return kNotFinite;
    hash = 31 * hash + std::hash<std::string_view>()({reinterpret_cast<const char*>(block.data()), block.size()});
    progress().step();
  }
  return static_cast<double>(hash >> 12);
}

void ReplicaCheck::run(const Runtime& runtime) {
  for (std::size_t i = 0; i < state_.size(); ++i) {
    digests_[2 * i] = state_[i].scope == StateScope::kReplicated ? digest(state_[i], runtime.device) : 0;
    digests_[2 * i + 1] = -digests_[2 * i];
  }
  runtime.world.all_reduce_max(digests_);
  for (std::size_t i = 0; i < state_.size(); ++i) {
    if (digests_[2 * i] != -digests_[2 * i + 1])
      describe_fault(runtime.world, state_[i], digest(state_[i], runtime.device));
    if (digests_[2 * i] != kNotFinite) continue;
    throw SharedError(
        ExitCode::kFailed,
        fmt::format("{} has become NaN or infinite and was not saved; lower algorithm.learning_rate", state_[i].name));
  }
}

void ReplicaCheck::describe_fault(const Group& world, const StateEntry& entry, double own) {
  const std::vector<std::string> digests = world.gather(fmt::to_string(own));
  const std::vector<std::string> hosts = world.gather(host_name());
  const std::string usual =
      std::ranges::max(digests, {}, [&](const std::string& one) { return std::ranges::count(digests, one); });
  const auto odd =
      std::ranges::find_if(digests, [&](const std::string& one) { return one != usual; }) - digests.begin();
  throw SharedError(ExitCode::kFailed,
                    fmt::format("{} on rank {} on {} differs from the other ranks', and was not saved. Suspect that "
                                "node's memory or GPU, or a plugin that writes out of bounds, and continue from the "
                                "last checkpoint with --resume",
                                entry.name, odd, hosts.at(odd)));
}

}  // namespace lockstep

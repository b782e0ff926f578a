#include "checkpoint/stored_policy.hpp"

#include "checkpoint/policy_file.hpp"

namespace lockstep {

StoredPolicy::StoredPolicy(const PolicyFile& file)
    : model(file.path()), prefix(file.prefix()), description(file.header().description) {}

void StoredPolicy::load(Policy& policy, Device& device, const StateFiles& files) const {
  StateList state;
  for (const Tensor& tensor : policy.network().layout().tensors()) {
    state.push_back({.name = prefix + std::string(kParameterPrefix) + tensor.name,
                     .shape = tensor.shape,
                     .device = tensor.in(policy.network().parameters()).as<std::byte>()});
  }
  RunningMoments* moments = policy.loader().moments();
  const Index width = moments != nullptr ? moments->width() : 0;
  std::vector<double> numbers(1 + 2 * width);
  for (const auto& [name, part] :
       {std::pair("count", Range{0, 1}), {"mean", {1, width}}, {"variance", {1 + width, width}}}) {
    if (moments == nullptr) break;
    state.push_back({.name = prefix + std::string(kObservationMomentPrefix) + name,
                     .type = DType::kFloat64,
                     .shape = {part.count},
                     .host = std::as_writable_bytes(std::span(numbers).subspan(part.first, part.count))});
  }
  files.read_model(model, state, device);
  if (moments != nullptr) moments->load(numbers);
  policy.sync_to_device(device);
}

std::vector<StoredPolicy> list_policies(const Path& checkpoint) {
  const PolicyFile first(checkpoint);
  if (first.groups().empty()) return {StoredPolicy(first)};
  std::vector<StoredPolicy> policies;
  for (const std::string& group : first.groups()) policies.emplace_back(PolicyFile(first.path(), group));
  return policies;
}

}  // namespace lockstep

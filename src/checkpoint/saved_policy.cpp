#include "checkpoint/saved_policy.hpp"

#include <algorithm>
#include <cmath>

#include "checkpoint/state_files.hpp"
#include "config/document.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "nn/policy.hpp"

namespace lockstep {
namespace {

// From the declarations that training makes, so that the two cannot drift.
std::vector<PolicyArray> declared_arrays(const PolicyDescription& description) {
  MemoryLayout layout;
  const MemoryScope memory(layout);
  const Policy policy(memory, description, {.rows = 1});
  const RunningMoments returns(memory.within("normalizers/returns"), 1);
  std::vector<PolicyArray> arrays;
  for (const StateEntry& entry : layout.state()) arrays.push_back({entry.name, entry.type, entry.shape});
  return arrays;
}

}  // namespace

PolicyHeader::PolicyHeader(const Path& source, Index trained_steps, std::string config_yaml, std::string policy_json)
    : step(trained_steps), config(std::move(config_yaml)), policy(std::move(policy_json)) {
  if (step < 0) bad_input("{}: its step is {}; it is not a Lockstep checkpoint", source.string(), step);
  Document::parse(config, source.string());
  try {
    description = PolicyDescription::from_json(policy);
    arrays = declared_arrays(description);
  } catch (const Error& error) {
    bad_input("{}: {}", source.string(), error.what());
  }
}

void require_usable(const Path& source, const PolicyArray& array, std::span<const std::byte> bytes) {
  const bool is_signed = !array.name.starts_with("normalizers/") || array.name.ends_with("/mean");
  visit_dtype(array.type, [&]<class Element>(Element) {
    const std::span values(reinterpret_cast<const Element*>(bytes.data()), bytes.size() / sizeof(Element));
    const auto bad =
        std::ranges::find_if(values, [&](double value) { return !std::isfinite(value) || (!is_signed && value < 0); });
    if (bad == values.end()) return;
    bad_input("{}: element {} of {} is {}, where a finite number{} is needed{}", source.string(), bad - values.begin(),
              printable(array.name), static_cast<double>(*bad), is_signed ? "" : " of at least 0",
              std::isinf(static_cast<double>(*bad)) ? "; if it overflowed float16, keep it in float32" : "");
  });
}

SavedPolicy::SavedPolicy(const Path& source, PolicyHeader described) : header(std::move(described)) {
  Bytes total = 0;
  for (const PolicyArray& array : header.arrays) total += array.bytes();
  if (total <= kLargest) return;
  const PolicyArray& largest = *std::ranges::max_element(header.arrays, {}, &PolicyArray::bytes);
  bad_input("{} describes a policy of {}, with {} of shape {}; the most that can be converted is 2 GB", source.string(),
            format_bytes(total), printable(largest.name), format_shape(largest.shape));
}

const SavedPolicy::Array* SavedPolicy::find(std::string_view name) const {
  const auto found = std::ranges::find(arrays, name, &Array::name);
  return found == arrays.end() ? nullptr : &*found;
}

const SavedPolicy::Array& SavedPolicy::at(std::string_view name) const {
  const Array* array = find(name);
  if (array == nullptr) fail("internal error: the policy has no {}", name);
  return *array;
}

}  // namespace lockstep

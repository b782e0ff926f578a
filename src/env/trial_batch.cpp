#include "env/trial_batch.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace lockstep {
namespace {

constexpr std::uint8_t kBlot = 0xFF;  // NaN in floats, and neither true nor false in a flag
constexpr std::byte kMaskBlot{0xA5};  // a mask may well say 0xFF for legal

}  // namespace

TrialBatch::TrialBatch(const EnvSpec& env_spec, Range slots, Index threads)
    : spaces_(env_spec.spaces()), slots_(slots), threads_(threads) {
  MemoryLayout measured;
  declare(MemoryScope(measured), env_spec, threads);
  pages_.emplace(measured.total(Place::kHost) + measured.total(Place::kPinned));
  layout_ = MemoryLayout(
      {pages_->bytes().first(measured.total(Place::kHost)), pages_->bytes().last(measured.total(Place::kPinned)), {}});
  declare(MemoryScope(layout_), env_spec, threads);
  environment_->open(threads_);
}

void TrialBatch::declare(const MemoryScope& memory, const EnvSpec& env_spec, Index threads) {
  buffers_ = StepBuffers::declare(memory, spaces_, slots_.count);
  environment_ = env_spec.make(memory, slots_, buffers_, {.threads = threads});
}

std::span<std::byte> TrialBatch::records(std::span<std::byte> all, Index slot) const {
  return all.subspan(slot * spaces_.players * spaces_.record_bytes(), spaces_.players * spaces_.record_bytes());
}

std::span<std::byte> TrialBatch::final_masks(Index row) const {
  const Bytes first = spaces_.mask_offset(0);
  return buffers_.final_observations.subspan(row * spaces_.record_bytes() + first,
                                             spaces_.mask_offset(std::ssize(spaces_.actions)) - first);
}

void TrialBatch::reset(std::uint64_t seed, Purpose purpose) {
  steps_ = 0;
  environment_->reset({seed, purpose, slots_.first});
  for (Index slot = 0; slot < slots_.count; ++slot) inspect(slot, false);
}

std::string_view TrialBatch::resume_from(TrialBatch& other, std::uint64_t seed) {
  other.environment_->prepare_to_save();
  for (std::size_t i = 0; i < layout_.state().size(); ++i) {
    const std::span<std::byte> own = layout_.state()[i].host;
    const Bytes skipped = (slots_.first - other.slots_.first) * (std::ssize(own) / slots_.count);
    std::ranges::copy(other.layout_.state()[i].host.subspan(skipped, own.size()), own.begin());
  }
  steps_ = other.steps_;
  environment_->resume({seed, Purpose::kTrainingEpisodes, slots_.first});
  for (Index slot = 0; slot < slots_.count; ++slot) {
    if (const std::string_view cause = environment_->restart_cause(slot); !cause.empty()) return cause;
    const Index there = slots_.first + slot - other.slots_.first;
    if (std::ranges::equal(records(buffers_.observations, slot), records(other.buffers_.observations, there))) continue;
    fail("slot {} does not show the observation and masks that it had when it was saved", slots_.first + slot);
  }
  return {};
}

void TrialBatch::choose_actions(Index slot, Random& random, std::span<float> actions) const {
  for (Index row = slot * spaces_.players; row < (slot + 1) * spaces_.players; ++row) {
    float* action = &actions[row * spaces_.action_width()];
    for (Index number = 0; number < std::ssize(spaces_.actions); ++number) {
      const ActionSpec& head = spaces_.actions[number];
      if (head.kind == ActionSpec::Kind::kContinuous) {
        for (Index i = 0; i < head.size; ++i) *action++ = std::clamp(random.normal(), head.low[i], head.high[i]);
        continue;
      }
      const std::byte* mask = buffers_.observations.data() + row * spaces_.record_bytes() + spaces_.mask_offset(number);
      Index option = random.below(head.size);
      for (Index tried = 0; head.masked && mask[option] == std::byte{0} && tried < head.size; ++tried)
        option = (option + 1) % head.size;
      *action++ = static_cast<float>(option);
    }
  }
}

// Observations are left alone: an environment may keep there what has not changed.
void TrialBatch::fill_with_garbage(Index slot) {
  std::ranges::fill(of_agents(buffers_.rewards, slot), NAN);
  std::ranges::fill(records(buffers_.final_observations, slot), std::byte{kBlot});
  for (Index row = slot * spaces_.players; row < (slot + 1) * spaces_.players; ++row)
    std::ranges::fill(final_masks(row), kMaskBlot);
  buffers_.terminated[slot] = buffers_.truncated[slot] = kBlot;
}

void TrialBatch::step(Index parts) {
  for (Index slot = 0; slot < slots_.count; ++slot) {
    Random random(0, Purpose::kActions, slots_.first + slot, steps_);
    choose_actions(slot, random, buffers_.actions);
    choose_actions(slot, random, buffers_.greedy_actions);
    fill_with_garbage(slot);
  }
  ++steps_;
  for (Index part = parts - 1; part >= 0; --part) environment_->send(share_of(slots_.count, part, parts));
  for (Index part = 0; part < parts; ++part) environment_->receive(share_of(slots_.count, part, parts));
  for (Index slot = 0; slot < slots_.count; ++slot) inspect(slot, true);
}

void TrialBatch::inspect_record(std::span<const std::byte> record, const char* what, Index slot) const {
  for (Index entry = 0; entry < std::ssize(spaces_.observations); ++entry) {
    visit_dtype(spaces_.observations[entry].type, [&]<class Element>(Element) {
      const std::span values(reinterpret_cast<const Element*>(&record[spaces_.entry_offset(entry)]),
                             element_count(spaces_.observations[entry].shape));
      if (std::ranges::all_of(values, [](Element value) { return std::isfinite(value); })) return;
      fail("at step {} of slot {}, entry {} of the {} is not finite, or was not written", steps_, slots_.first + slot,
           spaces_.observations[entry].name, what);
    });
  }
}

bool TrialBatch::is_needed(Index slot, Index head) const {
  const auto owner =
      std::ranges::find_if(spaces_.agents, [&](const AgentSpec& agent) { return head < agent.heads.end(); });
  return owner == spaces_.agents.end() ||
         of_agents(buffers_.agent_statuses, slot)[owner - spaces_.agents.begin()] == AgentStatus::kActing;
}

void TrialBatch::inspect_agents(Index slot, bool stepped) const {
  const auto require = [&](bool holds, const char* problem) {
    if (!holds) fail("at step {} of slot {}, {}", steps_, slots_.first + slot, problem);
  };
  for (const float reward : of_agents(buffers_.rewards, slot))
    require(!stepped || std::isfinite(reward), "the reward is not finite, or was not written");
  const std::span<const AgentStatus> statuses = of_agents(buffers_.agent_statuses, slot);
  if (statuses.empty()) return;
  require(std::ranges::max(statuses) <= AgentStatus::kAbsent, "an agent's status is none of those that there are");
  require(std::ranges::max(of_agents(buffers_.agent_endings, slot)) <= Ending::kTruncated,
          "an agent's ending is none of those that there are");
  require(std::ranges::min(statuses) == AgentStatus::kActing, "no agent is to act");
}

void TrialBatch::inspect(Index slot, bool stepped) {
  const auto refuse = [&](const std::string& problem) {
    fail("at step {} of slot {}, {}", steps_, slots_.first + slot, problem);
  };
  if (stepped && std::max(buffers_.terminated[slot], buffers_.truncated[slot]) > 1)
    refuse("terminated or truncated was not set to 0 or 1");
  inspect_agents(slot, stepped);
  endings_ += stepped && ended(slot) ? 1 : 0;
  for (Index row = slot * spaces_.players; row < (slot + 1) * spaces_.players; ++row) {
    const std::span<const std::byte> record = buffers_.observations.subspan(row * spaces_.record_bytes());
    inspect_record(record, "observation", slot);
    if (stepped && ended(slot))
      inspect_record(buffers_.final_observations.subspan(row * spaces_.record_bytes()), "final observation", slot);
    const bool was_cut = stepped && ended(slot) && buffers_.terminated[slot] == 0;
    if (was_cut && std::ranges::count(final_masks(row), kMaskBlot) > 0)
      refuse("the mask of the final observation was not written");
    for (Index number = 0; number < std::ssize(spaces_.actions); ++number) {
      const ActionSpec& head = spaces_.actions[number];
      if (head.masked && is_needed(slot, number) &&
          std::ranges::count(record.subspan(spaces_.mask_offset(number), head.size), std::byte{0}) == head.size) {
        refuse(fmt::format("no option of head {} is legal", head.name));
      }
    }
  }
}

std::string TrialBatch::outputs(Index slot) const {
  slot -= slots_.first;
  std::string bytes;
  const auto append = [&](auto values) {
    bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  };
  append(records(buffers_.observations, slot));
  append(of_agents(buffers_.agent_statuses, slot));
  if (steps_ == 0) return bytes;
  append(of_agents(buffers_.agent_endings, slot));
  append(of_agents(buffers_.rewards, slot));
  append(buffers_.terminated.subspan(slot, 1));
  append(buffers_.truncated.subspan(slot, 1));
  if (ended(slot)) append(records(buffers_.final_observations, slot));
  return bytes;
}

}  // namespace lockstep

#include "env/simultaneous_agents.hpp"

#include "env/agent_records.hpp"

namespace lockstep {
namespace {

class SimultaneousBatch final : public Environment {
 public:
  SimultaneousBatch(const MemoryScope& memory, const EnvSpec& joint, const Spaces& spaces, const AgentRecords& records,
                    Range slots, const StepBuffers& buffers, const EnvResources& resources)
      : records_(records),
        slots_(slots.count),
        record_bytes_(spaces.record_bytes()),
        action_width_(spaces.action_width()),
        buffers_(buffers),
        joint_(buffers) {
    const MemoryScope own = memory.within("all agents");
    joint_.actions = own.host<float>("actions", {slots_, joint.spaces().action_width()});
    joint_.observations = own.host<std::byte>("observations", {slots_, joint.spaces().record_bytes()});
    joint_.final_observations = own.host<std::byte>("final_observations", {slots_, joint.spaces().record_bytes()});
    inner_ = joint.make(memory, slots, joint_, resources);
  }

  void open(ThreadPool& threads) override { inner_->open(threads); }
  std::string_view restart_cause(Index slot) const override { return inner_->restart_cause(slot); }
  void set_progress(const TrainingProgress& progress) override { inner_->set_progress(progress); }
  void prepare_to_save() override { inner_->prepare_to_save(); }
  void check_processes() override { inner_->check_processes(); }
  void take_info_totals(std::span<InfoTotal> totals) override { inner_->take_info_totals(totals); }
  Bytes process_bytes() const override { return inner_->process_bytes(); }

  void reset(const EpisodeKeys& keys) override {
    inner_->reset(keys);
    for (Index slot = 0; slot < slots_; ++slot) observe(slot);
  }

  void resume(const EpisodeKeys& keys) override {
    inner_->resume(keys);
    for (Index slot = 0; slot < slots_; ++slot) observe(slot);
  }

  void send(Range slots) override {
    const Index players = records_.members();
    for (Index row = slots.first * players; row < slots.end() * players; ++row)
      records_.deliver(buffers_.actions.subspan(row * action_width_, action_width_), row / players, row % players,
                       joint_.actions);
    inner_->send(slots);
  }

  void receive(Range slots) override {
    inner_->receive(slots);
    for (Index slot = slots.first; slot < slots.end(); ++slot) {
      observe(slot);
      if (joint_.terminated[slot] == 0 && joint_.truncated[slot] == 0) continue;
      for (Index player = 0; player < records_.members(); ++player)
        records_.write_final(joint_, slot, player, record_in(buffers_.final_observations, slot, player));
    }
  }

 private:
  std::span<std::byte> record_in(std::span<std::byte> all, Index slot, Index player) const {
    return all.subspan((slot * records_.members() + player) * record_bytes_, record_bytes_);
  }

  void observe(Index slot) const {
    for (Index player = 0; player < records_.members(); ++player)
      records_.write(joint_, slot, player, record_in(buffers_.observations, slot, player));
  }

  const AgentRecords& records_;
  Index slots_;
  Bytes record_bytes_;
  Index action_width_;
  StepBuffers buffers_;
  StepBuffers joint_;  // shares the rewards and the flags
  std::unique_ptr<Environment> inner_;
};

class SimultaneousSpec final : public EnvSpec {
 public:
  SimultaneousSpec(std::shared_ptr<const EnvSpec> joint, const AgentGroup& everyone)
      : joint_(std::move(joint)),
        sources_(everyone.sources),
        spaces_(everyone.spaces),
        records_(joint_->spaces(), spaces_, everyone.members) {
    spaces_.players = records_.members();
  }

  const Spaces& spaces() const override { return spaces_; }
  Index useful_threads(Index slots) const override { return joint_->useful_threads(slots); }
  bool has_workers() const override { return joint_->has_workers(); }
  bool can_step_half(Index slots, Index threads) const override { return joint_->can_step_half(slots, threads); }
  bool gains_from_halves(Index slots, Index threads) const override {
    return joint_->gains_from_halves(slots, threads);
  }
  bool resumes_episodes() const override { return joint_->resumes_episodes(); }
  bool reports_success() const override { return joint_->reports_success(); }
  bool shares_rewards() const override { return false; }
  std::vector<std::string> info_keys() const override { return joint_->info_keys(); }
  std::vector<std::string> notes() const override { return joint_->notes(); }
  std::map<std::string, std::string> versions() const override { return joint_->versions(); }
  void declare_common(const MemoryScope& memory) const override { joint_->declare_common(memory); }

  // A stack of frames does not move on while its agent is absent.
  Packing packing(Index entry) const override {
    return sources_[entry] < 0 || joint_->packing(sources_[entry]) == Packing::kBinary ? Packing::kBinary
                                                                                       : Packing::kPlain;
  }

  std::optional<ValueRange> value_range(Index entry) const override {
    return sources_[entry] < 0 ? ValueRange{0, 1} : joint_->value_range(sources_[entry]);
  }

  std::unique_ptr<Environment> make(const MemoryScope& memory, Range slots, const StepBuffers& buffers,
                                    const EnvResources& resources) const override {
    return std::make_unique<SimultaneousBatch>(memory, *joint_, spaces_, records_, slots, buffers, resources);
  }

 private:
  std::shared_ptr<const EnvSpec> joint_;
  std::vector<Index> sources_;
  Spaces spaces_;
  AgentRecords records_;
};

}  // namespace

std::shared_ptr<const EnvSpec> with_simultaneous_agents(std::shared_ptr<const EnvSpec> joint,
                                                        const AgentGroup& everyone) {
  return std::make_shared<SimultaneousSpec>(std::move(joint), everyone);
}

}  // namespace lockstep

#pragma once

#include "env/builtin/hanabi/episode_codec.hpp"

namespace lockstep::hanabi {

// A game in each slot. Checkpoints hold only the encoded games, from which resume() plays the games again.
class Batch final : public Environment {
 public:
  static constexpr Index kSlotsPerThread = 32;  // enough work to be worth a thread's wake-up

  Batch(const MemoryScope& memory, Index slots, const StepBuffers& buffers, const Options& options);

  void open(ThreadPool& threads) override { threads_ = &threads; }
  void reset(const EpisodeKeys& keys) override;
  void resume(const EpisodeKeys& keys) override;
  void send(Range slots) override;
  void receive(Range /*slots*/) override {}
  void encode_episode(Index slot, std::span<std::byte> record) const override;

 private:
  bool is_training() const { return keys_.purpose != Purpose::kEvaluationEpisodes; }
  std::span<std::byte> record_in(std::span<std::byte> all, Index slot) const {
    return all.subspan(slot * records_.encoded_bytes(), records_.encoded_bytes());
  }
  void deal(Index slot);
  void step(Index slot);
  Index checked_action(Index slot, Index seat, std::span<const float> actions, const char* what) const;
  void start_turn(Index slot) const;
  void observe(Index slot, std::span<std::byte> observations) const;

  Options options_;
  GameCodec records_;
  StepBuffers buffers_;
  std::span<std::byte> under_way_;
  std::span<Index> episodes_;
  std::span<Table> tables_;
  std::span<std::byte> finished_;
  EpisodeKeys keys_;
  ThreadPool* threads_ = nullptr;
};

}  // namespace lockstep::hanabi

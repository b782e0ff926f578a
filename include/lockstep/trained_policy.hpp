#pragma once

#include <cstdint>
#include <filesystem>
#include <lockstep/failure.hpp>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace lockstep {

// A checkpoint's policy, acting on the CPU for some rows at a time. It needs neither MPI nor the environment.
class __attribute__((visibility("default"))) TrainedPolicy {
 public:
  struct Input {
    std::string name;
    std::vector<std::int64_t> shape;
  };

  // A run folder, a checkpoint folder or a .h5 file.
  explicit TrainedPolicy(const std::filesystem::path& checkpoint, std::int64_t rows = 1);
  // That of one group of agents.
  TrainedPolicy(const std::filesystem::path& checkpoint, const std::string& group, std::int64_t rows = 1);
  ~TrainedPolicy();
  TrainedPolicy(TrainedPolicy&& other) noexcept;
  TrainedPolicy& operator=(TrainedPolicy&& other) noexcept;

  // The observation entries that it reads. A plain Box is called "obs".
  std::vector<Input> inputs() const;

  // Sets an entry, for all rows, from raw values as the environment gives them. It stays until it is set again.
  void observe(const std::string& entry, std::span<const float> values);
  void observe(const std::string& entry, std::span<const double> values);
  void observe(const std::string& entry, std::span<const std::uint8_t> values);
  // Sets which options of a masked head are legal, for all rows. At first all are.
  void allow(const std::string& head, std::span<const std::uint8_t> legal);

  // The most likely actions, row after row, as the environment takes them.
  // They last until the next call. A recurrent policy moves on by a step.
  std::span<const float> act();
  // Clears what a recurrent policy remembers of a row, for a new episode.
  void start_episode(std::int64_t row = 0);

 private:
  class Body;

  std::unique_ptr<Body> body_;
};

}  // namespace lockstep

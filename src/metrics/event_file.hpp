#pragma once

#include <optional>
#include <string>

#include "core/files.hpp"
#include "core/protobuf.hpp"

namespace lockstep {

// Scalars in TensorBoard's format. Each start of a job writes a file of its own, from its first scalars on.
class EventFile {
 public:
  // TensorBoard is told to forget what earlier files hold past `step`.
  EventFile(Path folder, Index step) : folder_(std::move(folder)), first_step_(step + 1) {}

  void add(const char* name, double value);
  // Writes what has been added.
  void end_step(Index step);

 private:
  Path folder_;
  Index first_step_;
  std::optional<File> file_;
  ProtoMessage summary_;
};

}  // namespace lockstep

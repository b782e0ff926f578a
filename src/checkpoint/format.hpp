#pragma once

#include "core/error.hpp"
#include "core/files.hpp"

namespace lockstep {

inline constexpr Index kFormatVersion = 1;

// Thrown for a file that cannot be used although it is not known to be damaged: the system refuses to read it, or a
// later release wrote it. An older checkpoint must not be taken in its place.
class UnreadableFile : public Error {
 public:
  explicit UnreadableFile(const std::string& message) : Error(ExitCode::kBadInput, message) {}
};

// Thrown for a file that is whole, and lacks an array of the shape that is needed.
class MismatchedArray : public Error {
 public:
  explicit MismatchedArray(const std::string& message) : Error(ExitCode::kBadInput, message) {}
};

inline void require_known_format(const Path& source, Index format_version) {
  if (format_version == kFormatVersion) return;
  throw UnreadableFile(fmt::format("{} has format_version {} and this release reads {}; use a newer Lockstep",
                                   source.string(), format_version, kFormatVersion));
}

}  // namespace lockstep

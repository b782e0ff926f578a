#pragma once

#include <vector>

#include "env/environment.hpp"

namespace lockstep {

// An observation record in less memory: masks and binary entries as bits, and of a frame stack only one frame.
class RecordPacker {
 public:
  explicit RecordPacker(const EnvSpec& env_spec);

  Bytes packed_bytes() const { return packed_bytes_; }
  // How many packed records, one from each step, make up a whole one.
  Index frames() const { return frames_; }

  // `age` 0 takes the newest frame and everything else; higher ages take older frames alone.
  void pack(std::span<const std::byte> record, Index age, std::span<std::byte> packed) const;
  void unpack(std::span<const std::byte> packed, Index age, std::span<std::byte> record) const;
  // Throws unless the record's second newest frames are those of the packed record before it.
  void check_follows(std::span<const std::byte> record, std::span<const std::byte> packed_before) const;

 private:
  struct Part {
    std::string name;
    DType type;
    Bytes offset;    // in the record
    Index elements;  // of one frame
    Index frames;
    bool binary;
    bool is_mask = false;  // any value but 0 stands for 1
    Bytes packed_offset = 0;

    Bytes frame_bytes() const { return elements * size_of(type); }
    Bytes frame_offset(Index age) const { return offset + (frames - 1 - age) * frame_bytes(); }
  };

  void add(Part part);

  std::vector<Part> parts_;
  Bytes packed_bytes_ = 0;
  Index frames_ = 1;
};

}  // namespace lockstep

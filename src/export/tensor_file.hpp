#pragma once

#include <bit>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/files.hpp"
#include "core/shape.hpp"

namespace lockstep {

static_assert(std::endian::native == std::endian::little, "ONNX, safetensors and ZIP are little-endian");

inline constexpr Index kMaxTensors = 20'000;

// How another program has stored numbers.
struct Encoding {
  enum class Kind { kOther, kFloat, kBrainFloat, kSigned, kUnsigned };

  std::string spelling;  // the file's own
  Kind kind = Kind::kOther;
  Bytes width = 0;
  bool big_endian = false;
  bool fortran_order = false;

  // NumPy's, if it has one.
  std::string name() const;
  bool is_real() const { return kind == Kind::kFloat || kind == Kind::kBrainFloat; }
};

// What a file claims to hold. None of it is trusted until it has been read.
struct ClaimedTensor {
  Encoding encoding;
  Shape shape;
  Bytes bytes = 0;
  std::function<std::string()> read;
};

using Metadata = std::map<std::string, std::string>;

// The table of contents of a safetensors or npz file.
struct TensorFile {
  Path path;
  std::map<std::string, ClaimedTensor> tensors = {};
  Metadata metadata = {};
  bool checksummed = false;

  // As `type`, in C order. The caller has seen that the shape is one that it can hold.
  std::vector<std::byte> decode(const std::string& name, DType type) const;
};

// What is written to such a file.
struct NamedTensor {
  std::string name;
  DType type = DType::kFloat32;
  Shape shape;
  std::string_view bytes;
};

}  // namespace lockstep

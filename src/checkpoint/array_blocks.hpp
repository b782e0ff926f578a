#pragma once

#include <algorithm>

#include "core/shape.hpp"

namespace lockstep {

// An array cut into blocks that are contiguous when it is flattened: whole in its last dimensions, and 1 in its first.
// Stored digests are those of these blocks, so the cuts are part of the format.
class ArrayBlocks {
 public:
  static constexpr Bytes kMaxBytes = 256 * kKiB;

  struct Block {
    Shape start;
    Shape extents;
    Bytes offset = 0;
    Bytes bytes = 0;
  };

  ArrayBlocks(Shape shape, DType type)
      : shape_(std::move(shape)), element_bytes_(size_of(type)), full_(shape_.size(), 1) {
    Index elements = kMaxBytes / element_bytes_;
    for (Index axis = std::ssize(shape_) - 1; axis >= 0 && elements > 1; --axis) {
      // Even parts, since the last chunk takes its full size on disk.
      full_[axis] = divide_up(shape_[axis], divide_up(shape_[axis], elements));
      elements = full_[axis] == shape_[axis] ? elements / shape_[axis] : 1;
    }
    for (std::size_t axis = 1; axis < shape_.size(); ++axis) per_row_ *= divide_up(shape_[axis], full_[axis]);
  }

  // Of a block that the array's end does not cut short.
  const Shape& full_extents() const { return full_; }
  Index count() const { return covering({0, shape_.front()}).count; }

  // The blocks that hold these rows of the first dimension.
  Range covering(Range rows) const {
    const Index first = rows.first / full_.front() * per_row_;
    return {first, divide_up(rows.end(), full_.front()) * per_row_ - first};
  }

  Block operator[](Index number) const {
    Block block{Shape(shape_.size()), Shape(shape_.size())};
    Bytes stride = element_bytes_;
    for (Index axis = std::ssize(shape_) - 1; axis >= 0; --axis) {
      const Index along = divide_up(shape_[axis], full_[axis]);
      block.start[axis] = number % along * full_[axis];
      block.extents[axis] = std::min(full_[axis], shape_[axis] - block.start[axis]);
      block.offset += block.start[axis] * stride;
      number /= along;
      stride *= shape_[axis];
    }
    block.bytes = element_count(block.extents) * element_bytes_;
    return block;
  }

 private:
  Shape shape_;
  Bytes element_bytes_;
  Shape full_;
  Index per_row_ = 1;
};

}  // namespace lockstep

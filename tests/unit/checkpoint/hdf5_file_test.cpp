#include "checkpoint/hdf5_file.hpp"

#include <gtest/gtest.h>

#include <numeric>

#include "support/scratch_folder.hpp"

namespace lockstep {

TEST(Hdf5File, ArraysOfAnyShapePassThroughOneBlock) {
  for (const Shape& shape : {Shape{5}, Shape{200'001}, Shape{700, 301}, Shape{3, 70'001}, Shape{4, 3, 30'001}}) {
    const ScratchFolder folder;
    std::vector<std::int32_t> values(element_count(shape));
    std::iota(values.begin(), values.end(), 0);
    Hdf5File written(folder.path() / "a.h5", 7);
    written.write_array("x/y/z", DType::kInt32, shape, [&](Bytes offset, Bytes count) {
      EXPECT_LE(count, Hdf5File::kBlockBytes);
      return std::as_bytes(std::span(values)).subspan(offset, count);
    });
    written.finish();

    const Range rows{1, shape.front() - 2};
    const Index row_size = element_count(shape) / shape.front();
    std::vector<std::int32_t> read(rows.count * row_size);
    std::vector<std::byte> block(Hdf5File::kBlockBytes);
    Hdf5File(folder.path() / "a.h5")
        .read_array("x/y/z", DType::kInt32, shape, rows, block, [&](Bytes offset, auto bytes) {
          std::ranges::copy(bytes, std::as_writable_bytes(std::span(read)).begin() + offset);
        });
    EXPECT_TRUE(std::ranges::equal(read, std::span(values).subspan(row_size, read.size()))) << format_shape(shape);
  }
}

}  // namespace lockstep

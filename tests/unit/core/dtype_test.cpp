#include "core/dtype.hpp"

#include <gtest/gtest.h>

namespace lockstep {

template <class T>
constexpr bool kHasDType = requires {
  dtype_of<T>();
};

TEST(DType, IsRefusedAtCompileTimeForATypeThatHasNone) {
  EXPECT_FALSE(kHasDType<bool>);
  EXPECT_FALSE(kHasDType<long double>);
  EXPECT_EQ(dtype_of<double>(), DType::kFloat64);
  EXPECT_EQ(dtype_of<char>(), DType::kUInt8);
}

}  // namespace lockstep

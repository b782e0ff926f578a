#pragma once

#include <cstdint>
#include <optional>
#include <type_traits>

#include "core/types.hpp"

namespace lockstep {

enum class DType : std::int32_t {
  kUInt8,
  kInt8,
  kUInt16,
  kInt16,
  kUInt32,
  kInt32,
  kUInt64,
  kInt64,
  kFloat32,
  kFloat64
};

// Calls `visitor` with a zero of the C++ type that `type` stands for.
template <class Visitor>
LOCKSTEP_HOST_DEVICE constexpr auto visit_dtype(DType type, Visitor visitor) {
  switch (type) {  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type
    case DType::kUInt8:
      return visitor(std::uint8_t{});
    case DType::kInt8:
      return visitor(std::int8_t{});
    case DType::kUInt16:
      return visitor(std::uint16_t{});
    case DType::kInt16:
      return visitor(std::int16_t{});
    case DType::kUInt32:
      return visitor(std::uint32_t{});
    case DType::kInt32:
      return visitor(std::int32_t{});
    case DType::kUInt64:
      return visitor(std::uint64_t{});
    case DType::kInt64:
      return visitor(std::int64_t{});
    case DType::kFloat64:
      return visitor(double{});
    case DType::kFloat32:
      break;
  }  // NOLINTEND(bugprone-branch-clone)
  return visitor(float{});
}

LOCKSTEP_HOST_DEVICE constexpr Bytes size_of(DType type) {
  return visit_dtype(type, [](auto zero) { return static_cast<Bytes>(sizeof(zero)); });
}

template <class T>
consteval std::optional<DType> find_dtype() {
  using Plain = std::conditional_t<std::is_same_v<T, char>, std::uint8_t, T>;
  for (int number = 0; number <= static_cast<int>(DType::kFloat64); ++number) {
    const auto type = static_cast<DType>(number);
    if (visit_dtype(type, [](auto zero) { return std::is_same_v<decltype(zero), Plain>; })) return type;
  }
  return std::nullopt;
}

// It does not compile for any other type. A flag is stored as a std::uint8_t, which is valid whatever a file holds.
template <class T>
requires(find_dtype<T>().has_value()) consteval DType dtype_of() { return find_dtype<T>().value(); }

}  // namespace lockstep

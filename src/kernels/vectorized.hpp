#pragma once

#include <cstdint>
#include <type_traits>

#include "core/device_span.hpp"

namespace lockstep {

// An element-wise functor lets a GPU thread load and store 16 bytes at a time if it has:
//   Element, the type of its arrays
//   visit_operands(row, visit), which calls `visit` with that row of each array; those that are not const are stored
//   apply(elements...), its work on one element of each
template <class Functor>
concept IsVectorized = requires {
  typename Functor::Element;
};

inline constexpr int kVectorBytes = 16;

template <class T>
inline constexpr int kVectorSize = kVectorBytes / sizeof(T);

template <class T>
struct alignas(kVectorBytes) AlignedVector {
  T elements[kVectorSize<T>];  // NOLINT(modernize-avoid-c-arrays): std::array is host-only
};

// One vector of an array, held in registers.
template <class T>
class VectorOperand {
 public:
  LOCKSTEP_HOST_DEVICE VectorOperand(DeviceSpan<T> array, Index vector)
      : stored_(array.template as<Stored>()[vector]), held_(stored_) {}

  LOCKSTEP_HOST_DEVICE T& operator[](int i) { return held_.elements[i]; }
  LOCKSTEP_HOST_DEVICE void store() const {
    if constexpr (!std::is_const_v<T>) stored_ = held_;
  }

 private:
  using Vector = AlignedVector<std::remove_const_t<T>>;
  using Stored = std::conditional_t<std::is_const_v<T>, const Vector, Vector>;

  Stored& stored_;
  Vector held_;
};

template <class Functor, class... T>
LOCKSTEP_HOST_DEVICE void apply_to_vectors(const Functor& functor, VectorOperand<T>... operands) {
  for (int i = 0; i < kVectorSize<typename Functor::Element>; ++i) functor.apply(operands[i]...);
  (operands.store(), ...);
}

// The end of a row, and a row that starts off a 16-byte boundary, go element by element.
template <IsVectorized Functor>
LOCKSTEP_HOST_DEVICE void run_vector(const Functor& functor, Index row, Index vector, Index columns) {
  const Index first = vector * kVectorSize<typename Functor::Element>;
  const Index end = first + kVectorSize<typename Functor::Element>;
  functor.visit_operands(row, [&](auto... arrays) {
    const bool aligned = (reinterpret_cast<std::uintptr_t>(arrays.data()) | ...) % kVectorBytes == 0;
    if (aligned && end <= columns) {
      apply_to_vectors(functor, VectorOperand(arrays, vector)...);
      return;
    }
    for (Index column = first; column < end && column < columns; ++column) functor(row, column);
  });
}

}  // namespace lockstep

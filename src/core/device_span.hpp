#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "core/types.hpp"

namespace lockstep {

#ifdef LOCKSTEP_CHECK_DEVICE_ACCESS
// Supplied by the build that asks for checked access.
void check_device_access(const void* data, Index size, Index element_bytes, Index index);
#endif

// A view of device memory. Only the allocator makes one from an address, so a host pointer cannot reach a kernel.
// Elements may be touched inside kernels alone.
template <class T>
class DeviceSpan {
 public:
  DeviceSpan() = default;

  template <class U, class = std::enable_if_t<std::is_same_v<const U, T>>>
  LOCKSTEP_HOST_DEVICE DeviceSpan(DeviceSpan<U> other)  // NOLINT(google-explicit-constructor): adds const
      : data_(other.data()), size_(other.size()) {}

  LOCKSTEP_HOST_DEVICE T* data() const { return data_; }
  LOCKSTEP_HOST_DEVICE Index size() const { return size_; }
  LOCKSTEP_HOST_DEVICE Bytes size_bytes() const { return size_ * static_cast<Bytes>(sizeof(T)); }
  LOCKSTEP_HOST_DEVICE bool empty() const { return size_ == 0; }

  [[gnu::always_inline]] LOCKSTEP_HOST_DEVICE T& operator[](Index index) const {
#ifdef LOCKSTEP_CHECK_DEVICE_ACCESS
    check_device_access(data_, size_, sizeof(T), index);
#endif
    return data_[index];
  }

  // Cut short at this span's end, so a bad range shows as a size mismatch or a checked access, not as an overrun.
  LOCKSTEP_HOST_DEVICE DeviceSpan subspan(Index first, Index count) const {
    return {data_ + first, count < size_ - first ? count : size_ - first};
  }
  LOCKSTEP_HOST_DEVICE DeviceSpan from(Index first) const { return {data_ + first, size_ - first}; }

  template <class U>
  LOCKSTEP_HOST_DEVICE DeviceSpan<U> as() const {
    return {reinterpret_cast<U*>(data_), size_bytes() / static_cast<Bytes>(sizeof(U))};
  }

 private:
  template <class>
  friend class DeviceSpan;
  friend class MemoryLayout;

  LOCKSTEP_HOST_DEVICE DeviceSpan(T* data, Index size) : data_(data), size_(size) {}

  T* data_ = nullptr;
  Index size_ = 0;
};

// Only for the memory of a CPU device.
template <class T>
std::span<T> host_view(DeviceSpan<T> values) {
  return {values.data(), static_cast<std::size_t>(values.size())};
}

}  // namespace lockstep

#pragma once

#include "device/device.hpp"
#include "memory/memory_layout.hpp"

namespace lockstep {

// An array that is on the host and on the device, and is copied from one to the other.
template <class T>
struct Staged {
  Staged() = default;
  Staged(const MemoryScope& memory, const std::string& name, const Shape& shape)
      : host(memory.pinned<T>(name, shape)), device(memory.device<T>(name, shape)) {}

  void upload(Device& to, Index count) const { to.upload(device.subspan(0, count), host.first(count)); }
  void upload(Device& to) const { to.upload(device, host); }
  void download(Device& from) const { from.download(host, device); }
  void download(Device& from, Index count) const { from.download(host.first(count), device.subspan(0, count)); }

  std::span<T> host;
  DeviceSpan<T> device;
};

}  // namespace lockstep

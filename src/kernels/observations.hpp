#pragma once

#include <cmath>
#include <cstddef>

#include "core/device_span.hpp"
#include "core/dtype.hpp"
#include "kernels/activation.hpp"

namespace lockstep {

// Some of the observation records in a buffer: those in `chosen` or, if it is empty, the first `count`.
struct Records {
  DeviceSpan<const std::byte> bytes;
  Bytes record_bytes = 0;
  Index count = 0;
  DeviceSpan<const Index> chosen = {};

  LOCKSTEP_HOST_DEVICE Index index(Index row) const { return chosen.empty() ? row : chosen[row]; }
  LOCKSTEP_HOST_DEVICE DeviceSpan<const std::byte> operator[](Index row) const {
    return bytes.subspan(index(row) * record_bytes, record_bytes);
  }
};

template <class T>
inline constexpr bool kExceedsFloat = sizeof(T) >= 4 && !std::is_same_v<T, float>;

// Gathers neighbouring numbers of one type from each record into columns of the network's input, as standardised
// floats.
struct LoadObservations {
  static constexpr bool kMayBeNarrow = true;

  DeviceSpan<float> input;  // starts at the entry's first column
  Index input_width = 0;
  Records records;
  Bytes entry_offset = 0;
  DType type = DType::kFloat32;
  Index width = 0;
  DeviceSpan<const float> mean;         // empty for none
  DeviceSpan<const double> exact_mean;  // for the types that a float cannot hold
  DeviceSpan<const float> inverse_deviation;
  float clip = 0;

  Extent extent() const { return {records.count, width}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index column) const {
    input[row * input_width + column] = value(row, column);
  }

  LOCKSTEP_HOST_DEVICE float value(Index row, Index column) const {
    const DeviceSpan<const std::byte> entry = records[row].from(entry_offset);
    const float centred = visit_dtype(type, [&](auto zero) {
      const auto raw = entry.as<const decltype(zero)>()[column];
      if (mean.empty()) return static_cast<float>(raw);
      if constexpr (kExceedsFloat<decltype(zero)>) {
        return static_cast<float>(static_cast<double>(raw) - exact_mean[column]);
      } else {
        return static_cast<float>(raw) - mean[column];
      }
    });
    return mean.empty() ? centred : clamped(centred * inverse_deviation[column], -clip, clip);
  }
};

// Gathers one image of each record as channels-last floats.
struct LoadImages {
  DeviceSpan<float> input;
  Records records;
  Bytes entry_offset = 0;
  DType type = DType::kUInt8;
  Index positions = 0;
  Index channels = 0;
  Index interleaved = 1;  // channels that lie side by side in the record
  float scale = 1;

  Extent extent() const { return {records.count, positions}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index position) const {
    const DeviceSpan<const std::byte> image = records[row].from(entry_offset);
    const auto gather = [&](auto zero, Index count, Index together) {
      for (Index frame = 0; frame * together < count; ++frame) {
        for (Index i = 0; i < together; ++i) {
          const auto pixel = image.as<const decltype(zero)>()[(frame * positions + position) * together + i];
          input[(row * positions + position) * count + frame * together + i] = static_cast<float>(pixel) * scale;
        }
      }
    };
    if (type == DType::kUInt8 && channels == 4 && interleaved == 1) {
      gather(std::uint8_t{}, 4, 1);  // with constants, the usual stack of four frames is unrolled
    } else {
      visit_dtype(type, [&](auto zero) { gather(zero, channels, interleaved); });
    }
  }
};

// What one input channel shows of a feature plane.
struct PlaneChannel {
  enum class Kind : std::int32_t { kAmount, kIsClass, kBinaryDigit };

  std::int32_t plane = 0;
  Kind kind = Kind::kAmount;
  std::int32_t which = 0;  // class or digit
};

// Gathers the feature planes of each record as channels-last floats.
struct LoadPlanes {
  DeviceSpan<float> input;
  Records records;
  Bytes entry_offset = 0;
  DType type = DType::kUInt8;
  Index positions = 0;
  DeviceSpan<const PlaneChannel> channels;

  Extent extent() const { return {records.count, positions}; }
  LOCKSTEP_HOST_DEVICE void operator()(Index row, Index position) const {
    const DeviceSpan<const std::byte> planes = records[row].from(entry_offset);
    for (Index i = 0; i < channels.size(); ++i) {
      const PlaneChannel channel = channels[i];
      const float cell = visit_dtype(type, [&](auto zero) {
        return static_cast<float>(planes.as<const decltype(zero)>()[channel.plane * positions + position]);
      });
      input[(row * positions + position) * channels.size() + i] = shown(cell, channel);
    }
  }
  LOCKSTEP_HOST_DEVICE static float shown(float cell, PlaneChannel channel) {
    if (channel.kind == PlaneChannel::Kind::kAmount) return cell <= 0 ? 0 : log1pf(cell);
    const auto number = static_cast<Index>(cell);
    return (channel.kind == PlaneChannel::Kind::kIsClass ? number == channel.which : (number >> channel.which & 1) != 0)
               ? 1
               : 0;
  }
};

}  // namespace lockstep

#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace lockstep {

// A message in Protocol Buffers' wire format. Writing one takes so little that no rank need load the library for it.
class ProtoMessage {
 public:
  ProtoMessage& integer(int field, std::int64_t value) {
    add_varint(field << 3 | kVarint);
    add_varint(static_cast<std::uint64_t>(value));
    return *this;
  }

  template <class Real>
  ProtoMessage& real(int field, Real value) {
    static_assert(std::is_floating_point_v<Real> && std::endian::native == std::endian::little);
    add_varint(field << 3 | (sizeof value == 4 ? kFourBytes : kEightBytes));
    encoded_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }

  ProtoMessage& bytes(int field, std::string_view value) {
    add_varint(field << 3 | kLengthDelimited);
    add_varint(value.size());
    encoded_ += value;
    return *this;
  }

  ProtoMessage& message(int field, const ProtoMessage& value) { return bytes(field, value.encoded_); }

  const std::string& encoded() const { return encoded_; }

 private:
  static constexpr int kVarint = 0;
  static constexpr int kEightBytes = 1;
  static constexpr int kLengthDelimited = 2;
  static constexpr int kFourBytes = 5;

  // Seven bits to a byte, the lowest first; the top bit says that more follow.
  void add_varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) encoded_ += static_cast<char>(value | 0x80);
    encoded_ += static_cast<char>(value);
  }

  std::string encoded_;
};

}  // namespace lockstep

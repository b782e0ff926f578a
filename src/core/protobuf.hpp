#pragma once

#include <cstdint>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <string_view>

namespace lockstep {

// A Protocol Buffers message that is built field by field. protozero needs no schema and no library at run time.
class ProtoMessage {
 public:
  ProtoMessage& integer(int field, std::int64_t value) {
    writer().add_int64(field, value);
    return *this;
  }
  ProtoMessage& real(int field, float value) {
    writer().add_float(field, value);
    return *this;
  }
  ProtoMessage& real(int field, double value) {
    writer().add_double(field, value);
    return *this;
  }
  ProtoMessage& bytes(int field, std::string_view value) {
    writer().add_bytes(field, value.data(), value.size());
    return *this;
  }
  ProtoMessage& message(int field, const ProtoMessage& value) { return bytes(field, value.encoded_); }

  const std::string& encoded() const { return encoded_; }

 private:
  protozero::pbf_writer writer() { return protozero::pbf_writer(encoded_); }

  std::string encoded_;
};

}  // namespace lockstep

#include "export/npz.hpp"

#include <fmt/ranges.h>

#include <deque>
#include <memory>
#include <optional>

#include "core/error.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "export/input_file.hpp"
#include "export/zip.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr std::string_view kNpySuffix = ".npy";
constexpr Bytes kLongestNpyHeader = 4 * kKiB;

// The header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (64, 4), }
std::string_view text_after(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  return colon == std::string_view::npos ? "" : trim(header.substr(colon + 1));
}

Encoding npy_encoding(std::string_view header) {
  const std::string_view quoted = text_after(header, "descr");
  if (quoted.find_first_of("'\"") != 0) return {"record"};
  Encoding encoding{std::string(quoted.substr(1, quoted.find(quoted.front(), 1) - 1))};
  const std::string& spelling = encoding.spelling;
  if (spelling.size() != 3 || spelling.find_first_of("<>|=") != 0 || spelling.find_last_of("1248") != 2)
    return encoding;
  encoding.width = spelling[2] - '0';
  if (spelling[1] == 'f' && encoding.width > 1) encoding.kind = Encoding::Kind::kFloat;
  if (spelling[1] == 'i') encoding.kind = Encoding::Kind::kSigned;
  if (spelling[1] == 'u') encoding.kind = Encoding::Kind::kUnsigned;
  encoding.big_endian = spelling[0] == '>';
  encoding.fortran_order = text_after(header, "fortran_order").starts_with("True");
  return encoding;
}

std::optional<Shape> npy_shape(std::string_view header) {
  const std::string_view tuple = text_after(header, "shape");
  if (!tuple.starts_with('(') || tuple.find(')') == std::string_view::npos) return std::nullopt;
  Shape shape;
  for (const std::string& part : split(tuple.substr(1, tuple.find(')') - 1), ',')) {
    if (trim(part).empty()) continue;
    shape.push_back(parse_integer(trim(part)).value_or(-1));
    if (shape.back() < 0) return std::nullopt;
  }
  return shape;
}

ClaimedTensor open_npy(const Path& path, const std::shared_ptr<const ZipReader>& zip, const ZipMember& member) {
  constexpr Bytes kLengthAt = 8;
  const std::string head = member.name.ends_with(kNpySuffix) ? zip->read(member, kLongestNpyHeader) : "";
  if (!head.starts_with(kNpyMagic) || std::ssize(head) < kLengthAt + 4) {
    bad_input("{}: {} is not a NumPy array; save tensors with numpy.savez or with safetensors", path.string(),
              printable(member.name));
  }
  const bool is_version_one = head[kNpyMagic.size()] == 1;
  const Bytes start = kLengthAt + (is_version_one ? 2 + field_at<std::uint16_t>(head, kLengthAt)
                                                  : 4 + field_at<std::uint32_t>(head, kLengthAt));
  const std::string_view header = std::string_view(head).substr(0, start).substr(kLengthAt + 2);
  const std::optional<Shape> shape = npy_shape(header);
  if (start > std::ssize(head) || !shape)
    bad_input("{}: the header of {} makes no sense; the file is damaged", path.string(), printable(member.name));
  return {npy_encoding(header), *shape, member.bytes - start,
          [=] { return std::move(zip->read(member, member.bytes).erase(0, start)); }};
}

std::string npy_header(const NamedTensor& tensor) {
  constexpr Bytes kPrefixBytes = 10;
  constexpr Bytes kDataAlignment = 64;
  std::string header =
      fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({},), }}", dtype_name(tensor.type).front(),
                  size_of(tensor.type), fmt::join(tensor.shape, ", "));
  header.resize(round_up(kPrefixBytes + std::ssize(header) + 1, kDataAlignment) - kPrefixBytes - 1, ' ');
  return fmt::format("{}{}{}{}\n", kNpyMagic, field_bytes<std::uint16_t>(1),
                     field_bytes<std::uint16_t>(std::ssize(header) + 1), header);
}

}  // namespace

TensorFile open_npz(const Path& path) {
  const auto zip = std::make_shared<const ZipReader>(path, kMaxTensors);
  TensorFile contents{.path = path, .checksummed = true};
  for (const ZipMember& member : zip->members()) {
    ClaimedTensor tensor = open_npy(path, zip, member);
    contents.tensors[member.name.substr(0, member.name.size() - kNpySuffix.size())] = std::move(tensor);
  }
  return contents;
}

void write_npz(const Path& path, const std::vector<NamedTensor>& tensors) {
  std::deque<std::string> headers;  // which libzip reads only at the end
  ZipWriter zip(path);
  for (const NamedTensor& tensor : tensors)
    zip.add(tensor.name + std::string(kNpySuffix), headers.emplace_back(npy_header(tensor)), tensor.bytes);
  zip.finish();
}

}  // namespace lockstep

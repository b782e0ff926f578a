#include "export/safetensors.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/text.hpp"
#include "export/input_file.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::json;

constexpr Bytes kLengthBytes = 8;
constexpr Bytes kLargestHeader = 16 * kMiB;
constexpr const char* kMetadataKey = "__metadata__";

Encoding safetensors_encoding(const std::string& spelling) {
  using enum Encoding::Kind;
  static const std::vector<Encoding> known = {{"F16", kFloat, 2},       {"F32", kFloat, 4},    {"F64", kFloat, 8},
                                              {"BF16", kBrainFloat, 2}, {"I8", kSigned, 1},    {"I16", kSigned, 2},
                                              {"I32", kSigned, 4},      {"I64", kSigned, 8},   {"U8", kUnsigned, 1},
                                              {"U16", kUnsigned, 2},    {"U32", kUnsigned, 4}, {"U64", kUnsigned, 8}};
  const auto found = std::ranges::find(known, spelling, &Encoding::spelling);
  return found == known.end() ? Encoding{spelling} : *found;
}

// "F32" for float32
std::string safetensors_type(DType type) {
  return fmt::format("{}{}", static_cast<char>(std::toupper(dtype_name(type).front())), 8 * size_of(type));
}

std::optional<Metadata> strings_of(const Json& json) {
  if (!json.is_object() || !std::all_of(json.begin(), json.end(), std::mem_fn(&Json::is_string))) return std::nullopt;
  return json.get<Metadata>();
}

bool is_list_of_sizes(const Json& entry, const char* key) {
  constexpr std::size_t kMaxDimensions = 64;
  const auto list = entry.find(key);
  return list != entry.end() && list->is_array() && list->size() <= kMaxDimensions &&
         std::all_of(list->begin(), list->end(),
                     [](const Json& size) { return size.is_number_unsigned() && size.get<Index>() >= 0; });
}

Json read_json_header(const InputFile& file, Bytes length) {
  if (length < 0 || length > kLargestHeader) {
    bad_input("{} claims a header of {} bytes, and the most is 16 MiB; it is damaged, or not a safetensors file",
              file.path().string(), static_cast<std::uint64_t>(length));
  }
  Json header = Json::parse(file.read(kLengthBytes, length, "the header"), nullptr, false);
  if (!header.is_object())
    bad_input("{}: its header is not JSON; it is damaged, or not a safetensors file", file.path().string());
  if (std::ssize(header) > kMaxTensors)
    bad_input("{} has {} tensors; the most is {}", file.path().string(), header.size(), kMaxTensors);
  return header;
}

std::string dump_json(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace

TensorFile open_safetensors(const Path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  const Bytes length = field_at<std::uint64_t>(file->read(0, kLengthBytes, "the header"), 0);
  const Json header = read_json_header(*file, length);
  const Bytes data_start = kLengthBytes + length;
  TensorFile contents{path};
  std::vector<std::tuple<Bytes, Bytes, std::string>> ranges;
  for (auto entry = header.begin(); entry != header.end(); ++entry) {
    const std::string& name = entry.key();
    if (name == kMetadataKey) {
      contents.metadata = strings_of(*entry).value_or(Metadata());
      continue;
    }
    if (!is_list_of_sizes(*entry, "shape") || !is_list_of_sizes(*entry, "data_offsets") ||
        entry->at("data_offsets").size() != 2 || !entry->contains("dtype") || !entry->at("dtype").is_string()) {
      bad_input("{}: {} lacks a valid dtype, shape or data_offsets; the file is damaged", path.string(),
                printable(name));
    }
    const auto [begin, end] = entry->at("data_offsets").get<std::array<Bytes, 2>>();
    const Bytes offset = data_start + std::min(begin, kLargestSize);
    const Bytes bytes = end - begin;
    file->require(offset, bytes, name);
    ranges.emplace_back(begin, end, name);
    contents.tensors[name] = {safetensors_encoding(entry->at("dtype")), entry->at("shape").get<Shape>(), bytes,
                              [=] { return file->read(offset, bytes, name); }};
  }
  std::ranges::sort(ranges);
  const auto clash = std::ranges::adjacent_find(
      ranges, [](const auto& first, const auto& second) { return std::get<1>(first) > std::get<0>(second); });
  if (clash != ranges.end()) {
    bad_input("{}: {} and {} claim the same bytes; the file is damaged", path.string(),
              printable(std::get<2>(clash[0])), printable(std::get<2>(clash[1])));
  }
  return contents;
}

void write_safetensors(File& file, std::vector<NamedTensor> tensors, const Metadata& metadata) {
  // The widest first, which leaves each aligned for readers that map the file.
  std::ranges::stable_sort(tensors, std::greater(), [](const NamedTensor& tensor) { return size_of(tensor.type); });
  Json header;
  header[kMetadataKey] = metadata;
  for (Bytes offset = 0; const NamedTensor& tensor : tensors) {
    const std::array range = {offset, offset + std::ssize(tensor.bytes)};
    header[tensor.name] = {{"dtype", safetensors_type(tensor.type)}, {"shape", tensor.shape}, {"data_offsets", range}};
    offset = range.back();
  }
  std::string text = dump_json(header);
  text.resize(round_up(std::ssize(text), kLengthBytes), ' ');
  file.write(field_bytes<std::uint64_t>(std::ssize(text)) + text);
  for (const NamedTensor& tensor : tensors) file.write(tensor.bytes);
}

std::string metadata_json(const Metadata& metadata) { return dump_json(metadata); }

std::optional<Metadata> parse_metadata(std::string_view json) {
  return strings_of(Json::parse(std::string(json), nullptr, false));
}

}  // namespace lockstep

#include "export/formats.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "export/input_file.hpp"
#include "export/npz.hpp"
#include "export/safetensors.hpp"

namespace lockstep {

Format format_to_write(const Path& path) {
  const std::string extension = lowercase(path.extension().string());
  if (extension == ".onnx") return Format::kOnnx;
  if (extension == ".safetensors") return Format::kSafetensors;
  if (extension == ".npz") return Format::kNpz;
  if (extension == ".h5") return Format::kHdf5;
  bad_input("{} does not say which format to write; end it in .onnx, .safetensors, .npz or .h5", path.string());
}

std::optional<TensorFile> open_tensor_file(const Path& path) {
  constexpr Bytes kSignatureBytes = 9;  // a safetensors file has a length, then JSON
  std::error_code failure;
  const std::filesystem::file_status status = std::filesystem::status(path, failure);
  if (std::filesystem::is_directory(status)) return std::nullopt;
  if (!std::filesystem::is_regular_file(status)) {
    bad_input("{}: {}; give a run folder, a checkpoint folder, or a .h5, .safetensors or .npz file", path.string(),
              failure ? failure.message() : "not a file or folder");
  }
  const InputFile file(path);
  const std::string start = file.read(0, std::min(file.size(), kSignatureBytes), "the start");
  if (start.starts_with("\x89HDF")) return std::nullopt;
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return open_npz(path);
  if (std::ssize(start) == kSignatureBytes && start.back() == '{') return open_safetensors(path);
  bad_input("{} is not a Lockstep checkpoint, a safetensors file or an npz file{}", path.string(),
            path.extension() == ".onnx" ? "; ONNX cannot be read back, so give what it was made from" : "");
}

}  // namespace lockstep

#include "export/convert.hpp"

#include <fcntl.h>

#include "checkpoint/policy_file.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "export/formats.hpp"
#include "export/new_file.hpp"
#include "export/npz.hpp"
#include "export/onnx_policy.hpp"
#include "export/safetensors.hpp"
#include "export/state_dict.hpp"

namespace lockstep {
namespace {

SavedPolicy load_policy(const Path& source, const Path& like, const Path& out, const std::string& group) {
  if (const std::optional<TensorFile> tensors = open_tensor_file(source)) {
    if (like.empty()) {
      SavedPolicy policy = read_state_dict(*tensors, nullptr);
      if (group.empty() || group == policy.header.description.group) return policy;
      bad_input("{} holds one policy, which is not that of a group {}", source.string(), printable(group));
    }
    const SavedPolicy pattern = load_policy(like, {}, out, group);
    return read_state_dict(*tensors, &pattern);
  }
  if (!like.empty()) bad_input("--like is for safetensors and npz files, and {} is neither", source.string());
  const PolicyFile file(source, group);
  if (group.empty()) file.require_one_policy("--group, or in Python with group=");
  // A model.h5 would lose its optimiser, and its run could not be resumed.
  if (std::error_code absent; std::filesystem::equivalent(file.path(), out, absent))
    bad_input("{} is the checkpoint that is being read; choose another name", out.string());
  return file.load();
}

void write_policy(const Path& path, Format format, const SavedPolicy& policy) {
  if (format == Format::kHdf5) {
    write_policy_file(path, policy);
    return;
  }
  const StateDict state(policy);
  if (format == Format::kNpz) {
    write_npz(path, state.tensors());
    return;
  }
  File file(path, O_WRONLY | O_CREAT | O_EXCL);
  if (format == Format::kOnnx) onnx_policy(policy).write(file, state.metadata());
  if (format == Format::kSafetensors) write_safetensors(file, state.tensors(), state.metadata());
  file.sync();
}

}  // namespace

Conversion convert(const ConvertRequest& request) {
  const Format format = format_to_write(request.out);
  const NewFile out(request.out, request.force);
  const SavedPolicy policy = load_policy(request.source, request.like, request.out, request.group);
  write_policy(out.draft(), format, policy);
  Conversion done{policy.header.step, static_cast<Bytes>(std::filesystem::file_size(out.draft())), policy.borrowed};
  out.publish();
  return done;
}

}  // namespace lockstep

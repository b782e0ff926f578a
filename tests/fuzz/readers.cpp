// libFuzzer's way into the readers. LOCKSTEP_FUZZ says which: config or checkpoint. Anything but an Error is a finding.
#include <algorithm>
#include <fstream>

#include "checkpoint/policy_file.hpp"
#include "checkpoint/state_files.hpp"
#include "core/text.hpp"
#include "export/convert.hpp"
#include "export/inspect.hpp"
#include "export/onnx_policy.hpp"
#include "export/state_dict.hpp"
#include "plan/described_machine.hpp"
#include "support/scratch_folder.hpp"
#include "train/components.hpp"

namespace lockstep {
namespace {

// A file, then its overrides, each after a form feed.
void read_config(const std::string& input) {
  const std::vector<std::string> parts = split(input, '\f');
  if (parts.empty()) return;
  const Document document = Document::parse(parts.front(), "fuzz.yaml").with({parts.begin() + 1, parts.end()});
  // An id with a colon names a program or a library, which is not to be started.
  if (Settings::resolve(document).resolved.find("env.id").value_or("").find(':') != std::string::npos) return;
  Settings settings = Settings::read(document);
  const Machine machine = describe_machine({.nodes = 1, .gpus = input.size() % 2 == 0 ? "0" : "2x8GiB"}, settings);
  settings.apply_placement(machine, 0);
  kTrainingPlanner.fit(settings, machine);
}

// By itself, since a checksum keeps changes to a whole file from reaching it.
void read_description(const std::string& json) {
  constexpr Bytes kLargestArray = kMiB;
  SavedPolicy policy("fuzz.h5", {"fuzz.h5", 0, "seed: 1", json});
  for (const PolicyArray& array : policy.header.arrays) {
    if (array.bytes() > kLargestArray) return;
    policy.arrays.push_back({array, std::vector<std::byte>(array.bytes())});
  }
  const StateDict state(policy);
  onnx_policy(policy);
}

void read_checkpoint(const std::string& input) {
  if (input.starts_with("{\"")) return read_description(input);
  static const ScratchFolder folder;
  const Path file = folder.path() / "model.h5";
  std::ofstream(file, std::ios::binary) << input;
  inspect(file);
  convert({.source = file, .out = folder.path() / "policy.onnx", .force = true});
  read_model_header(file);
}

}  // namespace
}  // namespace lockstep

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's own name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  static const bool configs = lockstep::environment_variable("LOCKSTEP_FUZZ") == "config";
  (configs ? lockstep::read_config : lockstep::read_checkpoint)({data, data + size});
  return 0;
} catch (const lockstep::Error&) {
  return 0;
}

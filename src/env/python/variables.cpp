#include "env/python/variables.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

#include "core/types.hpp"

namespace lockstep {
namespace {

// With these, an environment that uses MPI itself would try to join the job as its rank.
bool is_from_launcher(std::string_view name) {
  constexpr std::array kPrefixes = {"OMPI_", "OPAL_", "ORTE_", "PRTE_", "PMI_", "PMIX_", "HYDRA_", "SLURM_"};
  return std::ranges::any_of(kPrefixes, [&](const char* prefix) { return name.starts_with(prefix); });
}

}  // namespace

std::vector<std::string> worker_variables(const std::optional<std::string>& gpus) {
  std::map<std::string, std::string> values;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals == std::string_view::npos || is_from_launcher(text)) continue;
    values.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  if (gpus) values["CUDA_VISIBLE_DEVICES"] = *gpus;
  // From here on the user's values win. OpenBLAS, MKL, NumExpr and PyTorch all fall back on OpenMP's setting.
  values.emplace("OMP_NUM_THREADS", "1");
  values.emplace("XLA_PYTHON_CLIENT_PREALLOCATE", "false");  // or JAX takes three quarters of the card
  values.emplace("PYTHONHASHSEED", "0");                     // or the order of a set of strings changes from run to run
  // Left to itself, glibc raises these once a large block is freed. A simulator that is made again then keeps the
  // memory of those before it, and outgrows what the trial worker measured.
  values.emplace("MALLOC_MMAP_THRESHOLD_", std::to_string(4 * kMiB));
  values.emplace("MALLOC_TRIM_THRESHOLD_", std::to_string(8 * kMiB));

  std::vector<std::string> variables;
  variables.reserve(values.size());
  for (const auto& [name, value] : values) variables.emplace_back(name).append("=").append(value);
  return variables;
}

}  // namespace lockstep

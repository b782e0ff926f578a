#include "device/cuda/loader.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "core/shared_library.hpp"
#include "core/text.hpp"
#include "gpu_module_stamp.hpp"

namespace lockstep {

Path gpu_module_path() {
  if (const auto named = environment_variable("LOCKSTEP_CUDA_MODULE")) return *named;
  // This code is in bin/lockstep or in lib/liblockstep.so.
  Dl_info own{};
  const bool in_library = dladdr(reinterpret_cast<const void*>(&gpu_module_path), &own) != 0 &&
                          Path(own.dli_fname).filename().string().starts_with("liblockstep.so");
  return (in_library ? std::filesystem::canonical(own.dli_fname) : own_executable()).parent_path().parent_path() /
         "lib" / "liblockstep_cuda.so";
}

const GpuModule& load_gpu_module() {
  const Path path = gpu_module_path();
  if (!std::filesystem::exists(path)) {
    fail("this build has no CUDA module ({}); `./run build` makes one where there is an NVIDIA driver", path.string());
  }
  const SharedLibrary library(path.string());
  if (!library.is_open()) fail("the CUDA module does not load: {}", library.failure());
  auto* entry = library.find<GpuModuleEntry>("lockstep_gpu_module");
  const GpuModule* gpu_module = entry != nullptr ? entry(kGpuModuleStamp) : nullptr;
  if (gpu_module == nullptr) fail("{} is from another build of Lockstep; build again", path.string());
  return *gpu_module;
}

GpuSurvey survey_usable_gpus() {
  // NVLink SHARP takes much memory, and its sums have differed from call to call.
  setenv("NCCL_NVLS_ENABLE", "0", 0);  // NOLINT(concurrency-mt-unsafe): before the driver starts its threads
  GpuSurvey survey = survey_gpus();
  if (survey.cards.empty()) return survey;
  try {
    const GpuLibraries libraries = load_gpu_module().libraries();
    if (libraries.runtime / 1000 > survey.driver_cuda / 1000) {
      fail("the driver runs CUDA {} and this build needs {}; update the driver or build with an older toolkit",
           survey.driver_cuda / 1000, libraries.runtime / 1000);
    }
    const GpuInfo first = survey.cards.front();
    survey.cards_in_node -= static_cast<Index>(std::erase_if(
        survey.cards, [&](const GpuInfo& card) { return card.architecture < libraries.oldest_architecture; }));
    if (survey.cards.empty()) {
      fail("the {} is sm_{} and this build starts at sm_{}; Pascal and Volta need CUDA 12 with cuDNN 9.10", first.name,
           first.architecture, libraries.oldest_architecture);
    }
  } catch (const Error& error) {
    survey.cards.clear();
    survey.why_none = error.what();
  }
  return survey;
}

}  // namespace lockstep

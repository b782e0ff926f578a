#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <optional>

#include "core/text.hpp"
#include "device/cpu/cpu_device.hpp"
#include "device/cuda/loader.hpp"
#include "memory/host_pages.hpp"
#include "memory/memory_layout.hpp"

namespace lockstep {

// A device with memory to spare, and plain copies to and from it.
class Workbench {
 public:
  explicit Workbench(std::unique_ptr<Device> device)
      : device_(std::move(device)),
        pin_(device_->pin(pinned_.bytes())),
        arena_(device_->allocate(48 * kMiB)),
        layout_({host_.bytes(), pinned_.bytes(), arena_.addresses}) {}

  Device& device() { return *device_; }
  MemoryScope memory() { return MemoryScope(layout_); }
  const StateList& state() const { return layout_.state(); }

  template <class T>
  void write(DeviceSpan<T> target, const std::vector<T>& values) {
    device_->upload(target, std::span(values));
    device_->synchronize();
  }

  template <class T>
  DeviceSpan<T> put(const std::vector<T>& values) {
    const DeviceSpan<T> target = memory().device<T>("test", {std::ssize(values)});
    write(target, values);
    return target;
  }

  template <class T>
  std::vector<std::remove_const_t<T>> get(DeviceSpan<T> source) {
    std::vector<std::remove_const_t<T>> values(source.size());
    device_->download(std::span(values), source);
    device_->synchronize();
    return values;
  }

  std::vector<float> noise(Index count, float scale = 1) {
    std::vector<float> values(count);
    for (float& value : values) value = scale * random_.normal();
    return values;
  }

 private:
  std::unique_ptr<Device> device_;
  HostPages host_{kMiB};
  HostPages pinned_{kMiB};
  DeviceResource pin_;
  DeviceMemory arena_;
  MemoryLayout layout_;
  Random random_{1, Purpose::kSelfCheck, 0, 0};
};

// One list of cases for every back end. "gpu" is the last card that the driver shows, real or simulated.
class Backend : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() != "gpu") {
      const VectorSet set = GetParam() == "avx512" ? VectorSet::kAvx512
                            : GetParam() == "avx2" ? VectorSet::kAvx2
                                                   : VectorSet::kBaseline;
      bench_.emplace(make_cpu_device(set));
      return;
    }
    const GpuSurvey survey = survey_usable_gpus();
    ASSERT_FALSE(survey.cards.empty() && environment_variable("LOCKSTEP_REQUIRE_GPU")) << survey.why_none;
    if (survey.cards.empty()) GTEST_SKIP() << "no real GPU: " << survey.why_none;
    bench_.emplace(load_gpu_module().open({survey.cards.back().ordinal, 60}));
  }

  Workbench& bench() { return bench_.value(); }
  Device& device() { return bench().device(); }

 private:
  std::optional<Workbench> bench_;
};

// Central differences of `loss` at every element of `variables`, against `gradient`.
template <class Loss>
void expect_gradient(Workbench& bench, DeviceSpan<float> variables, const std::vector<float>& gradient, Loss loss) {
  constexpr float kStep = 4e-3F;
  const std::vector<float> start = bench.get(variables);
  const double middle = loss();
  Index kinks = 0;
  for (Index i = 0; i < variables.size(); ++i) {
    const auto loss_at = [&](float value) {
      bench.write(variables.subspan(i, 1), {value});
      return loss();
    };
    const double above = (loss_at(start[i] + kStep) - middle) / kStep;
    const double below = (middle - loss_at(start[i] - kStep)) / kStep;
    bench.write(variables.subspan(i, 1), {start[i]});
    const double tolerance = 2e-3 * (1 + std::abs(gradient[i]));
    if (std::abs((above + below) / 2 - gradient[i]) <= tolerance) continue;
    // With a kink inside the step, only the slope on its far side is off.
    ++kinks;
    EXPECT_LE(std::min(std::abs(above - gradient[i]), std::abs(below - gradient[i])), 5 * tolerance) << "element " << i;
  }
  EXPECT_LE(kinks, variables.size() / 10);
}

}  // namespace lockstep

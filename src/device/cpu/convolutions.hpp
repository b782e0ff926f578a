#pragma once

#include <map>
#include <memory>

#include "device/cpu/cores.hpp"
#include "device/device.hpp"

namespace lockstep {

// oneDNN's convolutions. Each shape, pass and batch size is compiled at its first use and kept.
class CpuConvolutions {
 public:
  CpuConvolutions();
  ~CpuConvolutions();

  // The equal parts that a batch is worked on in.
  static Index chunks(const ConvolutionShape& shape, Index rows);

  void run(const Convolution& convolution, Cores& cores);

 private:
  struct Engine;
  class Compiled;

  std::unique_ptr<Engine> engine_;
  // With the filters' address, and whether they are rounded.
  std::map<std::tuple<Convolution::Key, const float*, bool>, std::unique_ptr<Compiled>> compiled_;
};

}  // namespace lockstep

#pragma once

#include <string>
#include <vector>

#include "device/gpu.hpp"
#include "nn/network.hpp"

namespace lockstep {

// The sizes at which a rank runs its networks.
struct NetworkShapes {
  std::vector<Graph> graphs;
  WorkspaceLimits limits;
  Index acting_rows = 1;
  bool learns = true;
  Index max_sequence_length = 1;  // of those that an LSTM learns from
  Index max_sequences = 1;        // at a time
  bool ragged = false;            // as in the Batch that they learn from
};

// Each runs the layers that a fast path serves, on random numbers, by that path and by the plain one in full precision.
// It returns why the fast path cannot be used, or nothing.
std::string try_tf32(Gpu& gpu, const NetworkShapes& shapes);
std::string try_cudnn_convolutions(Gpu& gpu, const NetworkShapes& shapes, bool tf32);
std::string try_cudnn_lstms(Gpu& gpu, const NetworkShapes& shapes, bool tf32);
// `pinned` is some of the job's pinned memory, and is overwritten.
std::string try_pinned_copies(Gpu& gpu, std::span<std::byte> pinned);

// The most that cuDNN asks for, over the batches of sequences that these shapes allow.
LstmSpaces largest_lstm_spaces(Gpu& gpu, const NetworkShapes& shapes, DeviceSpan<std::byte> anywhere, bool tf32);

}  // namespace lockstep

#pragma once

#include "nn/input_settings.hpp"

namespace lockstep {

enum class LayerNorm {
  kNone,
  kFirst,  // after the first dense layer, and followed by tanh, as in Acme's D4PG
  kAll,
};

// The config's `network` section.
struct NetworkSettings {
  std::vector<Index> hidden = {64, 64};
  Activation activation = Activation::kTanh;
  LayerNorm layer_norm = LayerNorm::kNone;
  std::vector<Index> lstm = {};  // widths, after the dense layers
  bool shared = false;
  std::vector<Index> critic_hidden = {};
  // One of each for every convolution that an image or a grid passes through.
  std::vector<Index> filters = {};
  std::vector<Index> kernels = {};
  std::vector<Index> strides = {};
  Path init_from = {};  // empty for random weights; opened only when a run starts afresh
  NetworkInputs inputs = {};
};

// Which keys apply to an algorithm, beside those that all have.
struct NetworkKeys {
  bool critic_hidden = false;  // it has a critic that also reads the action
  bool lstm = false;
  bool shared = false;  // its policy and state value may have one trunk
};

// `observed` is null when the environment is unknown, which is an error already.
NetworkSettings read_network(ConfigReader& config, const Observed* observed, NetworkKeys keys,
                             NetworkSettings defaults);

}  // namespace lockstep

#include "algorithms/off_policy/r2d2/r2d2_config.hpp"

#include <algorithm>
#include <numbers>

#include "algorithms/off_policy/r2d2/r2d2.hpp"
#include "nn/architectures.hpp"
#include "replay/step_replay.hpp"

namespace lockstep {
namespace {

constexpr Index kMaxSteps = Index{1} << 20;

class R2d2Config final : public OffPolicyConfig {
 public:
  R2d2Config(const R2d2Settings& settings, Index longest)
      : OffPolicyConfig(settings.off_policy, {.steps = settings.off_policy.rollout_steps,
                                              .downloads_head_outputs = true,
                                              .updates_normalizer = true,
                                              .has_row_epsilons = true}),
        settings_(settings),
        longest_(longest) {}

  PolicyDescription describe_policy(const Spaces& spaces) const override {
    constexpr double kGain = std::numbers::inv_sqrt3;  // gives the variance of PyTorch's default
    PolicyDescription description = PolicyDescription::with_inputs(spaces, network().inputs);
    TrunkBuilder trunk(network(), description, "trunk", kGain);
    trunk.add_body(network().hidden);
    description.action_layer = trunk.add_output(description.action_outputs(), kGain, Activation::kNone, "advantage");
    description.value_layer = trunk.add_output(1, kGain, Activation::kNone, "value");
    if (settings_.label_entry >= 0) {
      const ObservationEntry& labels = spaces.observations[settings_.label_entry];
      trunk.add_output(element_count(labels.shape) * labels.label_classes, kGain, Activation::kNone, "labels");
    }
    description.head_kind = HeadKind::kQValues;
    description.normalize_observations = settings_.off_policy.normalize_observations;
    return description;
  }

  Index min_rows() const override { return longest_ * settings_.sequences.team; }
  Index max_sequence_length() const override { return longest_; }
  Index max_sequences(Index slots) const override {
    return settings_.off_policy.replay.max_draws(slots) * settings_.sequences.team;
  }
  bool has_ragged_batches() const override { return true; }

  std::unique_ptr<Learner> make_learner(const LearnerContext& context) const override {
    return std::make_unique<R2d2>(context, settings_);
  }

 private:
  R2d2Settings settings_;
  Index longest_;
};

SequenceShape read_sequences(ConfigReader& config, const EnvSpec* env_spec) {
  SequenceShape shape;
  // A sum of the players' values means nothing where they compete.
  const char* usual = env_spec == nullptr || env_spec->shares_rewards() ? "vdn" : "iql";
  const bool is_vdn = config.choice("algorithm.method", usual, {"iql", "vdn"}) == "vdn";
  shape.team = env_spec != nullptr && is_vdn ? env_spec->spaces().players : 1;
  shape.n_step = config.integer("algorithm.n_step", 3, {1, kMaxSteps});
  if (env_spec != nullptr && env_spec->episode_codec() != nullptr) {
    for (const char* key : {"algorithm.sequence_length", "algorithm.burn_in"}) {
      config.inapplicable(key, "does not apply to this environment, whose games are learned whole; remove it");
    }
    return shape;
  }
  shape.length = config.integer("algorithm.sequence_length", 40, {1, kMaxSteps});
  shape.burn_in = config.integer("algorithm.burn_in", shape.length / 2, {0, shape.length});
  return shape;
}

void read_labels(ConfigReader& config, const EnvSpec* env_spec, R2d2Settings& settings) {
  if (env_spec != nullptr) {
    for (Index entry = 0; entry < std::ssize(env_spec->spaces().observations); ++entry) {
      if (env_spec->spaces().observations[entry].label_classes > 0) settings.label_entry = entry;
    }
  }
  if (env_spec == nullptr || settings.label_entry >= 0) {
    settings.label_weight = config.real("algorithm.label_weight", 0.25, Interval::at_least(0));
  } else {
    config.inapplicable("algorithm.label_weight",
                        "needs an environment with labels, such as Hanabi with env.options.labels=true");
  }
}

}  // namespace

std::shared_ptr<const AlgorithmConfig> read_r2d2(ConfigReader& config, const AlgorithmContext& context) {
  const EnvSpec* env_spec = context.env_spec;
  R2d2Settings settings;
  OffPolicySettings& common = settings.off_policy;
  settings.sequences = read_sequences(config, env_spec);
  common.rollout_steps = config.integer("algorithm.rollout_steps", 8, {1, kMaxSteps});
  common.updates = config.integer("algorithm.updates", 1, {1, kMaxSteps});
  common.target_every = config.integer("algorithm.target_every", 200, {1});
  common.learning_rate.initial = 1e-3;
  common.optimizer.max_grad_norm = 5;
  read_learning_rate(config, 1.5e-5, common);
  common.gamma = config.real("algorithm.gamma", 0.99, {0, 1});
  common.reward_clip = config.flag("algorithm.clip_rewards", false) ? 1 : INFINITY;
  settings.epsilon = read_epsilon(config, context, 0.1, std::nullopt, 1);
  settings.epsilon_exponent = config.real("algorithm.epsilon_exponent", 7, {0, 100});
  settings.priority_mix = config.real("algorithm.priority_mix", 0.9, {0, 1});
  common.network = read_network_for(config, env_spec, {.lstm = true},
                                    {.hidden = {128}, .activation = Activation::kRelu, .lstm = {128}});
  common.normalize_observations =
      config.flag("algorithm.normalize_observations", has_large_vectors(env_spec, common.network.inputs));
  read_labels(config, env_spec, settings);
  config.fix_on_resume({"algorithm.method", "algorithm.n_step", "algorithm.sequence_length", "algorithm.burn_in",
                        "algorithm.rollout_steps", "algorithm.normalize_observations"});

  const bool games = env_spec != nullptr && env_spec->episode_codec() != nullptr;
  common.replay = ReplaySettings::read(
      config,
      {.capacity = games ? 8192 : 200'000,
       .warmup = 1000,
       .batch_size = 32,
       .priority_exponent = 0.6,
       .importance_exponent = 0.4,
       .slots = context.slots,
       .min_per_slot = games || env_spec == nullptr ? 1 : min_fixed_length_rows(*env_spec, settings.sequences)});
  if (games) {
    config.inapplicable("replay.compress",
                        "does not apply to this environment, whose games are kept as moves; remove it");
  } else {
    common.replay.read_compression(config, StepReplay::row_bytes(env_spec));
  }
  if (env_spec == nullptr) return nullptr;
  require_discrete_action(config, env_spec, false);
  const Index longest = settings.sequences.longest(*env_spec);
  return std::make_shared<R2d2Config>(settings, longest);
}

}  // namespace lockstep

#include "rollout/opponent_pool.hpp"

namespace lockstep {
namespace {

WorkspaceLimits acting_limits(const Actor& learning, Index members) {
  WorkspaceLimits limits = learning.policy.network().limits();
  limits.rows = std::min(limits.rows, learning.envs.slots().count * members);
  return limits;
}

}  // namespace

OpponentPool::OpponentPool(const Actor& learning, const std::vector<Index>& agents, std::span<const Side> sides,
                           const SelfPlaySettings& settings)
    : settings_(settings),
      learning_(learning.policy),
      policy_(learning.memory.within("self_play/opponent").unsaved(), learning_.description(),
              acting_limits(learning, std::ssize(agents))),
      actor_(
          {learning.memory.within("self_play"), policy_, learning.envs, learning.is_host_copy, learning.may_use_graphs},
          agents, sides, Side::kOpponent, {}) {
  const MemoryScope memory = learning.memory.within("self_play");
  for (const Tensor& tensor : policy_.network().layout().tensors()) {
    Shape shape = tensor.shape;
    shape.insert(shape.begin(), settings.pool);
    tensors_.push_back(memory.saved_host<float>("pool/" + tensor.name, StateScope::kReplicated, shape, Place::kPinned));
  }
  if (const RunningMoments* moments = policy_.loader().moments())
    moments_ = memory.saved_host<double>("pool/normalizer", StateScope::kReplicated,
                                         {settings.pool, 1 + 2 * moments->width()});
  memory.save("snapshots", taken_);
  memory.save("next_step", next_step_);
}

void OpponentPool::prepare(Device& device, std::uint64_t seed, Index iteration, Index step) {
  const std::vector<Tensor>& tensors = policy_.network().layout().tensors();
  if (step >= next_step_) {
    const Index oldest = taken_++ % settings_.pool;
    next_step_ = (step / settings_.every_steps + 1) * settings_.every_steps;
    for (std::size_t i = 0; i < tensors.size(); ++i)
      device.download(entry(tensors_[i], oldest), tensors[i].in(learning_.network().parameters()));
    device.synchronize();
    if (!moments_.empty()) learning_.loader().moments()->store(entry(moments_, oldest));
  }
  const Index drawn = Random(seed, Purpose::kOpponents, 0, iteration).below(std::min(taken_, settings_.pool));
  for (std::size_t i = 0; i < tensors.size(); ++i)
    device.upload(tensors[i].in(policy_.network().parameters()), entry(tensors_[i], drawn));
  if (!moments_.empty()) policy_.loader().moments()->load(entry(moments_, drawn));
  sync_to_device(device);
}

void OpponentPool::sync_to_device(Device& device) {
  policy_.use_fused(learning_.fused() != nullptr);
  policy_.sync_to_device(device);
}

void OpponentPool::capture(Device& device, GraphCapturer& capturer) {
  if (!actor_.captures()) return;
  sync_to_device(device);
  actor_.capture(device, capturer);
}

void OpponentPool::warm_up(Device& device) {
  sync_to_device(device);
  actor_.warm_up(device);
}

}  // namespace lockstep

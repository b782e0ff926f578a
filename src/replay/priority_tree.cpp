#include "replay/priority_tree.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"

namespace lockstep {
namespace {

template <class T>
std::span<T> children_of(std::span<T> level, Index node, Index fan_out) {
  return level.subspan(node * fan_out, std::min(fan_out, std::ssize(level) - node * fan_out));
}

// Rounding may leave mass over at the end, which goes to the last child that has any.
template <class T>
Index descend(std::span<T> children, double& mass) {
  Index last = 0;
  for (Index child = 0; child < std::ssize(children); ++child) {
    if (children[child] == 0) continue;
    if (mass < children[child]) return child;
    mass -= children[child];
    last = child;
  }
  mass = children[last];
  return last;
}

}  // namespace

PriorityTree::PriorityTree(const MemoryScope& memory, Index slots, Index items_per_slot)
    : weights_(memory.saved_host<float>("priorities", StateScope::kReplay, {slots, items_per_slot})) {
  Index nodes = size();
  do {
    nodes = divide_up(nodes, kFanOut);
    levels_.push_back(memory.host<double>(fmt::format("priority sums {}", levels_.size()), {nodes}));
  } while (nodes > 1);
}

void PriorityTree::add_up(std::size_t level, Index node) {
  const auto sum = [&](auto below) {
    const auto children = children_of(below, node, kFanOut);
    return std::accumulate(children.begin(), children.end(), 0.0);
  };
  levels_[level][node] = level == 0 ? sum(weights_) : sum(levels_[level - 1]);
}

void PriorityTree::set(Index item, float weight) {
  if (weights_[item] == weight) return;
  count_ += (weight > 0 ? 1 : 0) - (weights_[item] > 0 ? 1 : 0);
  weights_[item] = weight;
  for (std::size_t level = 0; level < levels_.size(); ++level) add_up(level, item /= kFanOut);
}

// A level at a time for all, so that their waits for memory overlap.
void PriorityTree::find(std::span<Search> searches) const {
  const auto go_down_to = [&](auto level) {
    for (const Search& search : searches) {
      __builtin_prefetch(&children_of(level, search.item, kFanOut).front());
      __builtin_prefetch(&children_of(level, search.item, kFanOut).back());
    }
    for (auto& [mass, node] : searches) node = node * kFanOut + descend(children_of(level, node, kFanOut), mass);
  };
  for (Search& search : searches) search.item = 0;
  for (std::size_t level = levels_.size() - 1; level > 0; --level) go_down_to(levels_[level - 1]);
  go_down_to(weights_);
}

void PriorityTree::rebuild() {
  count_ = std::ranges::count_if(weights_, [](float weight) { return weight > 0; });
  for (std::size_t level = 0; level < levels_.size(); ++level) {
    for (Index node = 0; node < std::ssize(levels_[level]); ++node) add_up(level, node);
  }
}

}  // namespace lockstep

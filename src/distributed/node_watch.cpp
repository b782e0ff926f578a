#include "distributed/node_watch.hpp"

#include <algorithm>
#include <atomic>
#include <fstream>

#include "core/detached.hpp"

namespace lockstep {
namespace {

constexpr Index kRoundsPerTimeout = 10;

}  // namespace

struct NodeWatch::Listener {
  // Silence is counted in rounds, which stand still while this process is suspended or its file system hangs.
  void listen(const Path& own_file, const Path& next_file, double round_seconds, const std::future<void>& stop_signal) {
    Index round = 0;
    Index heard = 0;
    do {
      std::ofstream(own_file) << ++round << ' ' << static_cast<int>(own_phase.load()) << '\n';
      Index count = 0;
      int phase = 0;
      if (std::ifstream(next_file) >> count >> phase && count != heard) {
        heard = count;
        next_phase = static_cast<Phase>(std::clamp(phase, 0, static_cast<int>(Phase::kStarting)));
        silent_rounds = 0;
      } else if (heard > 0) {
        ++silent_rounds;
      }
    } while (stop_signal.wait_for(std::chrono::duration<double>(round_seconds)) != std::future_status::ready);
  }

  std::atomic<Phase> own_phase = Phase::kStarting;
  int next_rank = 0;
  std::string next_host;
  std::atomic<Phase> next_phase = Phase::kStarting;
  std::atomic<Index> silent_rounds = 0;
};

NodeWatch::NodeWatch(const Group& world, const Group& node, const Path& folder, double timeout_seconds)
    : claim_(folder / "reported") {
  if (world.is_first()) {
    std::error_code ignored;  // without the folder there are no files, and no alarm
    std::filesystem::remove_all(folder, ignored);
    std::filesystem::create_directory(folder, ignored);
  }
  // This also holds every rank until the folder is clear of an earlier job's files.
  const std::vector<std::string> hosts = world.gather(node.is_first() ? host_name() : "");
  if (!node.is_first()) return;

  int next = (world.rank() + 1) % world.size();
  while (hosts[next].empty()) next = (next + 1) % world.size();
  listener_ = std::make_shared<Listener>();
  listener_->next_rank = next;
  listener_->next_host = hosts[next];
  listening_ = run_detached([listener = listener_, folder, own = world.rank(), next, timeout_seconds,
                             stop_signal = stop_signal_.get_future()] {
    listener->listen(folder / std::to_string(own), folder / std::to_string(next), timeout_seconds / kRoundsPerTimeout,
                     stop_signal);
  });
}

NodeWatch::~NodeWatch() {
  if (!listener_) return;
  stop_signal_.set_value();
  listening_.wait_for(std::chrono::duration<double>(kFileSeconds));
}

void NodeWatch::set_phase(Phase phase) {
  if (listener_) listener_->own_phase = phase;
}

std::optional<LostRank> NodeWatch::silent_neighbour() const {
  // Its last write may be a round older than the round that read it.
  if (!listener_ || listener_->silent_rounds < kRoundsPerTimeout - 1) return std::nullopt;
  return LostRank{listener_->next_rank, listener_->next_host, listener_->next_phase};
}

// Making a folder is atomic on network file systems too.
bool NodeWatch::claim_report() const {
  const auto make_claim = [claim = claim_] {
    std::error_code failure;
    return std::filesystem::create_directory(claim, failure) || static_cast<bool>(failure);
  };
  return result_within(kFileSeconds, make_claim).value_or(true);
}

bool NodeWatch::is_reported() const {
  const auto find_claim = [claim = claim_] {
    std::error_code ignored;
    return std::filesystem::is_directory(claim, ignored);
  };
  return result_within(kFileSeconds, find_claim).value_or(false);
}

}  // namespace lockstep

#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/types.hpp"

namespace lockstep {

// A failure that every rank of the job throws at the same point, so one can report it and all can leave in order.
class SharedError : public Error {
 public:
  using Error::Error;
};

// Some ranks that act together: all of them make the same calls in the same order. A group of one needs no MPI.
class Group {
 public:
  Group() = default;
  // Every rank of the job. MPI must be running.
  static Group everyone();
  // The ranks of the MPI_Comm that this points to.
  static Group of(const void* communicator);

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool is_first() const { return rank_ == 0; }

  void barrier() const;
  // A barrier for waits that may be long. Those of the other calls give way to other processes, but keep a core busy.
  void sleeping_barrier() const;
  // Calls `work` until it returns false, and then waits for the other ranks to do the same. If `should_cancel` says so
  // on any rank, all stop soon after and return false. Neither may make a call on a group.
  bool run_until_any_cancels(const std::function<bool()>& work, const std::function<bool()>& should_cancel) const;
  void all_reduce_sum(std::span<float> values) const;
  void all_reduce_sum(std::span<double> values) const;
  void all_reduce_max(std::span<double> values) const;

  template <class T>
  void broadcast(std::span<T> values, int root = 0) const {
    broadcast_bytes(std::as_writable_bytes(values), root);
  }
  std::string broadcast(std::string text, int root = 0) const;
  // Everyone's text, by rank.
  std::vector<std::string> gather(const std::string& text) const;

  // Ranks of one colour, in their present order.
  Group split(int colour) const;
  Group split_by_node() const;

  // Runs work that may fail on some ranks and not on others, and that makes no call on any group. If it fails
  // anywhere, every rank throws the lowest failing rank's error as a SharedError.
  void run_or_fail_all(const std::function<void()>& work) const;

 private:
  struct Communicator;
  explicit Group(std::shared_ptr<const Communicator> communicator);
  void broadcast_bytes(std::span<std::byte> bytes, int root) const;

  std::shared_ptr<const Communicator> communicator_;
  int rank_ = 0;
  int size_ = 1;
};

// Any exception as the Error that reports it.
Error as_error(const std::exception& exception);

std::string host_name();

}  // namespace lockstep

#include "distributed/group.hpp"

#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <thread>

#include "core/file_errors.hpp"
#include "core/progress.hpp"
#include "core/stopwatch.hpp"
#include "distributed/mpi_status.hpp"

namespace lockstep {
namespace {

// MPI counts are ints, and its scratch memory, which no plan covers, grows with the message.
template <class T, class Call>
void in_messages(std::span<T> values, Call call) {
  constexpr std::size_t kMax = 2 * kMiB / sizeof(T);
  const Waiting waiting;
  for (std::size_t first = 0; first < values.size(); first += kMax) {
    call(values.data() + first, static_cast<int>(std::min(kMax, values.size() - first)));
  }
}

template <class T>
void reduce(std::span<T> values, MPI_Datatype type, MPI_Op operation, MPI_Comm communicator) {
  in_messages(values, [&](T* data, int count) {
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, data, count, type, operation, communicator), "MPI_Allreduce");
  });
}

}  // namespace

struct Group::Communicator {
  MPI_Comm handle = MPI_COMM_NULL;

  Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() {
    if (handle != MPI_COMM_NULL) MPI_Comm_free(&handle);
  }
};

Group::Group(std::shared_ptr<const Communicator> communicator) : communicator_(std::move(communicator)) {
  check_mpi(MPI_Comm_set_errhandler(communicator_->handle, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  check_mpi(MPI_Comm_rank(communicator_->handle, &rank_), "MPI_Comm_rank");
  check_mpi(MPI_Comm_size(communicator_->handle, &size_), "MPI_Comm_size");
}

Group Group::everyone() {
  MPI_Comm world = MPI_COMM_WORLD;
  return of(&world);
}

Group Group::of(const void* communicator) {
  auto copy = std::make_shared<Communicator>();
  check_mpi(MPI_Comm_dup(*static_cast<const MPI_Comm*>(communicator), &copy->handle), "MPI_Comm_dup");
  return Group(copy);
}

Group Group::split(int colour) const {
  if (size_ == 1) return {};
  const Waiting waiting;
  auto part = std::make_shared<Communicator>();
  check_mpi(MPI_Comm_split(communicator_->handle, colour, rank_, &part->handle), "MPI_Comm_split");
  return Group(part);
}

Group Group::split_by_node() const {
  if (size_ == 1) return {};
  const Waiting waiting;
  auto part = std::make_shared<Communicator>();
  check_mpi(MPI_Comm_split_type(communicator_->handle, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &part->handle),
            "MPI_Comm_split_type");
  return Group(part);
}

void Group::barrier() const {
  const Waiting waiting;
  if (size_ > 1) check_mpi(MPI_Barrier(communicator_->handle), "MPI_Barrier");
}

void Group::sleeping_barrier() const {
  constexpr double kBusySeconds = 1e-3;
  if (size_ == 1) return;
  const Waiting waiting;
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Ibarrier(communicator_->handle, &request), "MPI_Ibarrier");
  const Stopwatch waited;
  for (int done = 0; done == 0;) {
    check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
    if (done == 0 && waited.seconds() > kBusySeconds) std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

bool Group::run_until_any_cancels(const std::function<bool()>& work, const std::function<bool()>& should_cancel) const {
  constexpr double kPollSeconds = 0.01;
  constexpr auto kRest = std::chrono::microseconds(200);
  // Whether any rank gives up, and whether any has work left. Rounds of this run beside the work.
  std::array<int, 2> any{};
  MPI_Request round = MPI_REQUEST_NULL;
  bool has_work = true;
  bool cancels = false;
  while (true) {
    cancels = cancels || should_cancel();
    for (const Stopwatch worked; has_work && !cancels && worked.seconds() < kPollSeconds;) has_work = work();
    const bool is_idle = cancels || !has_work;
    if (is_idle) cancels = cancels || should_cancel();
    if (size_ == 1 && is_idle) return !cancels;
    if (size_ == 1) continue;

    const Waiting waiting;
    if (round == MPI_REQUEST_NULL) {
      any = {cancels ? 1 : 0, has_work ? 1 : 0};
      check_mpi(MPI_Iallreduce(MPI_IN_PLACE, any.data(), 2, MPI_INT, MPI_MAX, communicator_->handle, &round),
                "MPI_Iallreduce");
    }
    int done = 0;
    check_mpi(MPI_Test(&round, &done, MPI_STATUS_IGNORE), "MPI_Test");
    if (done != 0 && (any[0] != 0 || any[1] == 0)) return any[0] == 0;
    if (done == 0 && is_idle) std::this_thread::sleep_for(kRest);
  }
}

void Group::all_reduce_sum(std::span<float> values) const {
  if (size_ > 1) reduce(values, MPI_FLOAT, MPI_SUM, communicator_->handle);
}

void Group::all_reduce_sum(std::span<double> values) const {
  if (size_ > 1) reduce(values, MPI_DOUBLE, MPI_SUM, communicator_->handle);
}

void Group::all_reduce_max(std::span<double> values) const {
  if (size_ > 1) reduce(values, MPI_DOUBLE, MPI_MAX, communicator_->handle);
}

void Group::broadcast_bytes(std::span<std::byte> bytes, int root) const {
  if (size_ == 1) return;
  in_messages(bytes, [&](std::byte* data, int count) {
    check_mpi(MPI_Bcast(data, count, MPI_BYTE, root, communicator_->handle), "MPI_Bcast");
  });
}

std::string Group::broadcast(std::string text, int root) const {
  std::size_t length = text.size();
  broadcast(std::span(&length, 1), root);
  text.resize(length);
  broadcast(std::span(text), root);
  return text;
}

std::vector<std::string> Group::gather(const std::string& text) const {
  if (size_ == 1) return {text};
  const Waiting waiting;
  const int length = static_cast<int>(text.size());
  std::vector<int> lengths(size_);
  check_mpi(MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, communicator_->handle), "MPI_Allgather");
  std::vector<int> offsets(size_);
  std::exclusive_scan(lengths.begin(), lengths.end(), offsets.begin(), 0);
  std::string all(offsets.back() + lengths.back(), '\0');
  check_mpi(MPI_Allgatherv(text.data(), length, MPI_CHAR, all.data(), lengths.data(), offsets.data(), MPI_CHAR,
                           communicator_->handle),
            "MPI_Allgatherv");
  std::vector<std::string> texts;
  texts.reserve(size_);
  for (int rank = 0; rank < size_; ++rank) texts.push_back(all.substr(offsets[rank], lengths[rank]));
  return texts;
}

void Group::run_or_fail_all(const std::function<void()>& work) const {
  std::optional<Error> failure;
  try {
    work();
  } catch (const std::exception& exception) {
    failure = as_error(exception);
  }
  sleeping_barrier();
  // The negated lowest rank that failed, and whether any rank did not.
  std::array<double, 2> outcome = {-static_cast<double>(failure ? rank_ : size_), failure ? 0.0 : 1.0};
  all_reduce_max(outcome);
  const int first_failed = static_cast<int>(-outcome[0]);
  if (first_failed == size_) return;

  ExitCode code = failure ? failure->code() : ExitCode::kFailed;
  std::string message = failure ? failure->what() : "";
  if (rank_ > 0 && outcome[1] > 0) message = fmt::format("rank {} on {}: {}", rank_, host_name(), message);
  broadcast(std::span(&code, 1), first_failed);
  throw SharedError(code, broadcast(message, first_failed));
}

Error as_error(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr) return {ExitCode::kDoesNotFit, "out of host memory"};
  if (const auto* error = dynamic_cast<const std::filesystem::filesystem_error*>(&exception))
    return {ExitCode::kFailed, describe_file_error("use a file or folder", *error)};
  return {ExitCode::kFailed, exception.what()};
}

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

}  // namespace lockstep

#include "distributed/first_failure.hpp"

#include <chrono>
#include <thread>

#include "core/stopwatch.hpp"
#include "distributed/mpi_status.hpp"

namespace lockstep {
namespace {

// Groups have communicators of their own, so nothing else is sent on MPI_COMM_WORLD.
constexpr int kClaim = 1;

// Whether a rank below `limit` claims the report within this time.
bool hears_claim(int limit, double seconds) {
  for (const Stopwatch listening; listening.seconds() < seconds;) {
    int arrived = 0;
    MPI_Status status;
    if (MPI_Iprobe(MPI_ANY_SOURCE, kClaim, MPI_COMM_WORLD, &arrived, &status) != MPI_SUCCESS) return false;
    if (arrived == 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    } else if (status.MPI_SOURCE < limit) {
      return true;
    } else if (MPI_Recv(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, kClaim, MPI_COMM_WORLD, &status) != MPI_SUCCESS) {
      return false;
    }
  }
  return false;
}

bool claim(const Group& world) {
  for (int rank = 0; rank < world.size(); ++rank) {
    if (rank == world.rank()) continue;
    MPI_Request request = MPI_REQUEST_NULL;
    if (MPI_Isend(nullptr, 0, MPI_BYTE, rank, kClaim, MPI_COMM_WORLD, &request) != MPI_SUCCESS) return false;
    if (MPI_Request_free(&request) != MPI_SUCCESS) return false;
  }
  return true;
}

}  // namespace

void wait_for_earlier_failure(const Group& world) {
  // If MPI itself is what broke, the rank goes on to report.
  if (MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN) != MPI_SUCCESS) return;
  // Of claims that cross on the way, the lowest rank's wins.
  if (hears_claim(world.size(), 0.05) || (claim(world) && hears_claim(world.rank(), 0.25))) {
    std::this_thread::sleep_for(std::chrono::seconds(10));
  }
}

}  // namespace lockstep

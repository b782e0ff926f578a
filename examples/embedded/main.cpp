// Trains on an environment that is linked into the program, on all ranks but the last, and then uses the policy.
// Usage: embedded CONFIG RUN [KEY=VALUE ...]
#include <array>
#include <iostream>
#include <lockstep/trained_policy.hpp>
#include <lockstep/training.hpp>

namespace {

void train_and_act(const std::vector<std::string>& words, MPI_Comm trainers, bool speaks) {
  const lockstep::TrainingJob job{.config = words.at(0),
                                  .overrides = {words.begin() + 2, words.end()},
                                  .out = words.at(1),
                                  .environment = lockstep_plugin_entry()};
  const lockstep::TrainingOutcome outcome = lockstep::run_training(job, trainers);
  if (!speaks) return;

  lockstep::TrainedPolicy policy(outcome.checkpoint, 2);
  policy.observe(policy.inputs().front().name, std::array{2.F, 5.F, 5.F, 2.F});  // where each walker is, and its goal
  const std::span<const float> actions = policy.act();
  std::cout << "actions " << actions[0] << ' ' << actions[1] << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: embedded CONFIG RUN [KEY=VALUE ...]\n";
    return 2;
  }
  int thread_level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &thread_level);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const bool trains = rank == 0 || rank < ranks - 1;
  MPI_Comm team = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, trains ? 0 : 1, rank, &team);

  int status = 0;
  try {
    if (trains) train_and_act({argv + 1, argv + argc}, team, rank == 0);
  } catch (const lockstep::Failure& failure) {
    if (rank == 0) std::cerr << "training failed: " << failure.what() << '\n';
    status = failure.status();
  }
  MPI_Comm_free(&team);
  MPI_Finalize();
  return status;
}

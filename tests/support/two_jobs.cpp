// Trains CONFIG twice in one process, into `first` and `second`, and renames FROM to TO in between.
// Usage: lockstep_two_jobs CONFIG FROM TO
#include <filesystem>
#include <iostream>
#include <lockstep/training.hpp>

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  try {
    lockstep::run_training({.config = argv[1], .out = "first"});
    std::filesystem::rename(argv[2], argv[3]);
    lockstep::run_training({.config = argv[1], .out = "second"});
  } catch (const std::exception& failure) {
    std::cerr << failure.what() << '\n';
    return 1;
  }
  return 0;
}

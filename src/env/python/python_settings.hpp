#pragma once

#include <string>

#include "config/reader.hpp"

namespace lockstep {

// The env section of a config whose environment is written in Python. docs/reference/python-environments.md describes
// each key.
struct PythonSettings {
  std::string id;  // with its prefix
  Value options;
  Value wrappers;
  std::vector<std::string> metrics;
  bool vector = false;
  bool reports_success = false;
  std::optional<bool> rescale_actions = {};  // empty: where float32 is too coarse for the bounds
  bool gpu = false;
  std::optional<Bytes> gpu_bytes = {};  // of each worker
  std::string mask;
  std::string autoreset;
  std::string stateful_wrappers;
  bool check_integers = true;
  std::optional<Index> resume_steps = {};
  std::optional<Bytes> state_bytes = {};
  double stall_timeout_seconds = 0;
  std::string api = "auto";
  bool gives_state = false;
  bool renders = false;
  std::optional<Index> job_slots = {};  // where the config says

  static bool are_wanted(const ConfigReader& config);
  static PythonSettings read(ConfigReader& config, double stall_timeout_seconds);
  // For the config of another kind of environment.
  static void refuse(ConfigReader& config);

  // All that a worker needs to make the environment, as JSON.
  std::string to_json() const;
};

// Makes the file of an id such as python:my_env.py:MyEnv absolute. One that a config file names lies beside it.
Document with_absolute_env_file(Document document);

}  // namespace lockstep

// `lockstep` with environments that misbehave on demand, and with commands that lay its insides open.
#include <map>

#include "command_line.hpp"
#include "support/probe.hpp"
#include "support/test_envs.hpp"

int main(int argc, char** argv) {
  lockstep::register_test_envs();
  const std::vector<std::string> words(argv, argv + argc);
  const std::map<std::string, lockstep::ExitCode (*)(const lockstep::ProbeRequest&)> probes = {
      {"probe", lockstep::probe}, {"replay", lockstep::replay}, {"allocations", lockstep::count_allocations}};
  if (words.size() > 3 && probes.contains(words[1])) {
    return static_cast<int>(probes.at(words[1])({words[2], words[3], {words.begin() + 4, words.end()}}));
  }
  return lockstep::run_command_line(argc, argv);
}

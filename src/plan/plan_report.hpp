#pragma once

#include <string>
#include <vector>

#include "memory/plan.hpp"

namespace lockstep {

// Changes with which a refused job does fit, each checked by planning it.
struct FitSuggestions {
  std::vector<std::vector<std::string>> overrides;  // alternatives, each a list of KEY=VALUE
  Index ranks = 0;                                  // the most that fit as the config stands; 0 for none
};

// Every item of every rank, and the sums of every node. Ranks that are alike are shown once.
std::string format_plan(const Plan& plan);
// A line per rank: host, node-local rank, device, threads, budget and planned memory.
std::string format_placement(const Plan& plan, const std::string& cpu_name);
// One line, in the words of the config's keys. Empty on CPUs.
std::string format_gpu_paths(const Plan& plan);
// Empty if minibatches are whole.
std::string format_micro_batches(const Plan& plan);
std::string format_refusal(const Plan& plan, const FitSuggestions& suggestions);

std::string plan_json(const Plan& plan, const FitSuggestions& suggestions);

}  // namespace lockstep

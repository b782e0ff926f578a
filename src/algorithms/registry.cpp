#include "algorithms/registry.hpp"

#include <algorithm>
#include <array>

#include "algorithms/off_policy/d4pg/d4pg_config.hpp"
#include "algorithms/off_policy/ddpg/ddpg_config.hpp"
#include "algorithms/off_policy/dqn/dqn_config.hpp"
#include "algorithms/off_policy/her/her_config.hpp"
#include "algorithms/off_policy/r2d2/r2d2_config.hpp"
#include "algorithms/off_policy/sac/sac_config.hpp"
#include "algorithms/off_policy/td3/td3_config.hpp"
#include "algorithms/on_policy/a2c/a2c_config.hpp"
#include "algorithms/on_policy/ppo/ppo_config.hpp"
#include "algorithms/on_policy/pqn/pqn_config.hpp"
#include "core/text.hpp"

namespace lockstep {

namespace {

struct AlgorithmEntry {
  const char* name;
  std::shared_ptr<const AlgorithmConfig> (*read)(ConfigReader&, const AlgorithmContext&);
  AgentTraining agents = AgentTraining::kNone;
};

// A table, because the linker drops a static library's files that only register themselves.
constexpr std::array kAlgorithms = {
    AlgorithmEntry{"ppo", read_ppo, AgentTraining::kIndependent},
    AlgorithmEntry{"a2c", read_a2c, AgentTraining::kIndependent},
    AlgorithmEntry{"her", read_her},
    AlgorithmEntry{"d4pg", read_d4pg},
    AlgorithmEntry{"r2d2", read_r2d2, AgentTraining::kOneNetwork},
    AlgorithmEntry{"sac", read_sac},
    AlgorithmEntry{"td3", read_td3},
    AlgorithmEntry{"ddpg", read_ddpg},
    AlgorithmEntry{"dqn", read_dqn},
    AlgorithmEntry{"pqn", read_pqn},
    AlgorithmEntry{"mappo", read_ppo, AgentTraining::kCentralCritic},
};

}  // namespace

AgentTraining agent_training(const ConfigReader& config) {
  const Value* name = config.peek("algorithm.name");
  const auto* entry =
      std::ranges::find(kAlgorithms, name != nullptr ? lowercase(name->text) : "", &AlgorithmEntry::name);
  // A wrong name is the only complaint to make.
  return entry != kAlgorithms.end() ? entry->agents : AgentTraining::kIndependent;
}

std::shared_ptr<const AlgorithmConfig> read_algorithm(ConfigReader& config, const AlgorithmContext& context) {
  std::vector<std::string> names;
  names.reserve(kAlgorithms.size());
  for (const AlgorithmEntry& entry : kAlgorithms) names.emplace_back(entry.name);
  const Value* given = config.peek("algorithm.name");
  const bool is_ippo = given != nullptr && lowercase(given->text) == "ippo";
  if (is_ippo) config.inapplicable("algorithm.name", "use ppo, which is IPPO when there are several agents");
  const std::string name = is_ippo ? "" : config.choice("algorithm.name", std::nullopt, names);
  config.fix_on_resume("algorithm.name");
  for (const AlgorithmEntry& entry : kAlgorithms) {
    if (name == entry.name) return entry.read(config, context);
  }
  for (const char* section : {"algorithm", "network", "replay"}) config.skip(section);
  return nullptr;
}

}  // namespace lockstep

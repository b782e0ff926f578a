#include "env/registry.hpp"

#include <map>

#include "env/builtin/acrobot.hpp"
#include "env/builtin/beacon.hpp"
#include "env/builtin/bit_flip.hpp"
#include "env/builtin/cartpole.hpp"
#include "env/builtin/hanabi/spec.hpp"
#include "env/builtin/mountain_car.hpp"
#include "env/builtin/pendulum.hpp"
#include "env/plugin/plugin_spec.hpp"
#include "env/python/python_spec.hpp"

namespace lockstep {
namespace {

std::map<std::string, EnvSpecReader>& registered_envs() {
  static std::map<std::string, EnvSpecReader> readers = {
      {"Acrobot-v1", BuiltinSpec<Acrobot>::read},
      {"Beacon-v0", BuiltinSpec<Beacon>::read},
      {"BitFlip-v0", BuiltinSpec<BitFlip>::read},
      {"CartPole-v1", BuiltinSpec<CartPole>::read},
      {"Hanabi-Small-v0", hanabi::read_small_game},
      {"Hanabi-v0", hanabi::read_full_game},
      {"MountainCarContinuous-v0", BuiltinSpec<MountainCar>::read},
      {"Pendulum-v1", BuiltinSpec<Pendulum>::read},
  };
  return readers;
}

}  // namespace

void register_env(const std::string& id, EnvSpecReader reader) { registered_envs()[id] = std::move(reader); }

std::shared_ptr<const EnvSpec> read_env_spec(ConfigReader& config, const EnvReadOptions& reading) {
  if (PythonSettings::are_wanted(config)) {
    PythonSettings settings = PythonSettings::read(config, reading.stall_timeout_seconds);
    settings.renders = reading.frames;
    settings.gives_state = reading.global_state;
    return reading.examine && !config.has_problems() ? make_python_spec(settings, reading.context) : nullptr;
  }
  PythonSettings::refuse(config);
  if (names_plugin(config)) return read_plugin_spec(config, reading.examine, reading.context);
  std::vector<std::string> ids;
  for (const auto& [id, reader] : registered_envs()) ids.push_back(id);
  const std::string id =
      config.choice("env.id", std::nullopt, ids,
                    "; Gymnasium's ids are written gymnasium:Hopper-v5, and a plugin as plugin:./libmine.so");
  config.allow_section("env.options");
  if (!id.empty()) return registered_envs().at(id)(config);
  config.skip("env.options");
  return nullptr;
}

}  // namespace lockstep

#include <algorithm>

#include "commands.hpp"
#include "core/text.hpp"
#include "distributed/job.hpp"
#include "env/conformance.hpp"
#include "train/model_summary.hpp"

namespace lockstep {
namespace {

// An id such as gymnasium:Hopper-v5 has a colon, and a built-in one has neither a dot nor a slash.
bool names_config(const std::string& source) {
  const bool looks_like_path = source.find(':') == std::string::npos && source.find_first_of("./") != std::string::npos;
  std::error_code failure;
  return looks_like_path || std::filesystem::is_regular_file(source, failure);
}

// The environment can be checked even if the defaults do not suit it.
std::string summarize_with_defaults(const Document& environment, const EnvSpec& env_spec, const EnvContext& context) {
  const char* algorithm = env_spec.episode_codec() != nullptr ? "r2d2" : "ppo";
  try {
    const Settings settings =
        Settings::read(environment.with({"total_steps=1e6", fmt::format("algorithm.name={}", algorithm)}), context);
    return fmt::format("With the defaults of {} for a million steps:\n{}", algorithm, summarize_model(settings));
  } catch (const Error& error) {
    return fmt::format("The defaults of {} do not take it: {}\n", algorithm, error.what());
  }
}

}  // namespace

ExitCode check_command(const std::string& source, std::vector<std::string> overrides, Index steps) {
  std::shared_ptr<const EnvSpec> env_spec;
  if (names_config(source)) {
    const Settings settings = read_settings(source, overrides);
    env_spec = settings.agents.groups.empty() ? settings.env_spec : settings.eval_env_spec;
    print_result(summarize_model(settings));
  } else {
    overrides.insert(overrides.begin(), "env.id=" + source);
    const Document document = Document{"command line", {}}.with(overrides);
    for (const Setting& setting : document.settings) {
      if (!is_within(setting.key, "env"))
        bad_input("command line: {}: an id takes only env keys; check a config instead", printable(setting.key));
    }
    EnvContext context;
    env_spec = read_environment(document, context);
    print_result(fmt::format("{} {}\n", printable(source), env_spec->spaces().describe()));
    print_result(summarize_with_defaults(document, *env_spec, context));
  }
  const std::vector<CheckResult> results = check_conformance(*env_spec, steps);
  std::vector<std::vector<std::string>> table;
  table.reserve(results.size());
  for (const CheckResult& result : results) {
    constexpr std::array kWords = {"passed", "FAILED", "not offered"};
    table.push_back({kWords.at(static_cast<std::size_t>(result.kind)), result.rule, result.detail});
  }
  print_result(format_table(table, "lll"));
  return std::ranges::count(results, CheckResult::Kind::kFailed, &CheckResult::kind) > 0 ? ExitCode::kFailed
                                                                                         : ExitCode::kDone;
}

}  // namespace lockstep

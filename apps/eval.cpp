#include <nlohmann/json.hpp>

#include "commands.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "distributed/job.hpp"
#include "distributed/launcher.hpp"

namespace lockstep {
namespace {

ExitCode launch_evaluation(const EvalRequest& request, Index ranks, bool json) {
  std::vector<std::string> arguments = {"eval"};
  if (json) arguments.emplace_back("--json");
  if (!request.video.empty()) arguments.push_back("--video=" + request.video.string());
  if (!request.partner.empty()) arguments.push_back("--partner=" + request.partner.string());
  if (request.episodes) arguments.push_back(fmt::format("--episodes={}", *request.episodes));
  arguments.insert(arguments.end(), {"--", request.checkpoint.string()});
  arguments.insert(arguments.end(), request.overrides.begin(), request.overrides.end());
  return launch_ranks(ranks, arguments);
}

std::string format_agents(const Evaluation& scores) {
  std::string text;
  for (const AgentScore& group : scores.groups) {
    if (scores.groups.size() > 1 && scores.teams.empty() && group.episodes > 0)
      text += fmt::format("\n  Group {}: return {}.", printable(group.name), format_return(group.mean_return, 2));
  }
  for (const AgentScore& team : scores.teams) {
    if (team.episodes == 0) continue;
    text +=
        fmt::format("\n  As {}: return {}; won {}, drew {} and lost {}.", team.name, format_return(team.mean_return, 2),
                    team.wins, team.episodes - team.wins - team.losses, team.losses);
  }
  return text;
}

nlohmann::ordered_json outcome_json(const AgentScore& score) {
  return {{"episodes", score.episodes},
          {"mean_return", score.mean_return},
          {"win_rate", score.share(score.wins)},
          {"draw_rate", score.share(score.episodes - score.wins - score.losses)},
          {"loss_rate", score.share(score.losses)}};
}

std::string format_result(const EvalResult& result, bool json) {
  const Evaluation& scores = result.evaluation;
  if (!json) {
    const std::string cut =
        fmt::format(" {} did not end, and {} cut at eval.max_steps.", counted(scores.cut_episodes, "episode"),
                    scores.cut_episodes > 1 ? "were" : "was");
    return fmt::format("Step {}: return {} +- {} (standard error {}) over {} of {:.1f} steps on average.{}{}{}",
                       format_count(result.step), format_return(scores.mean_return, 2),
                       format_return(scores.std_return, 2), format_return(scores.standard_error(), 2),
                       counted(scores.episodes, "episode"), scores.mean_length,
                       scores.success_rate ? fmt::format(" Success rate {:.3f}.", *scores.success_rate) : "",
                       scores.cut_episodes > 0 ? cut : "", format_agents(scores));
  }
  nlohmann::ordered_json fields = {{"step", result.step},
                                   {"episodes", scores.episodes},
                                   {"mean_return", scores.mean_return},
                                   {"std_return", scores.std_return},
                                   {"standard_error", scores.standard_error()},
                                   {"mean_length", scores.mean_length},
                                   {"cut_episodes", scores.cut_episodes}};
  if (scores.success_rate) fields["success_rate"] = *scores.success_rate;
  for (const AgentScore& group : scores.groups)
    fields["groups"][group.name] = {{"episodes", group.episodes}, {"mean_return", group.mean_return}};
  if (!scores.teams.empty()) fields.update(outcome_json(scores.against_opponents()));
  for (const AgentScore& team : scores.teams) fields["teams"][team.name] = outcome_json(team);
  return fields.dump();
}

}  // namespace

ExitCode eval_command(const EvalRequest& request, std::optional<Index> ranks, bool json) {
  if (ranks && !has_launcher()) return launch_evaluation(request, *ranks, json);
  return run_job([&](const Group& world) {
    check_launched_ranks(world, ranks);
    const EvalResult result = evaluate(world, request);
    if (world.is_first()) print_result(format_result(result, json) + "\n");
    if (world.is_first() && !json && !request.video.empty())
      print_result(fmt::format("Video of the first episode: {}\n", request.video.string()));
    return ExitCode::kDone;
  });
}

}  // namespace lockstep

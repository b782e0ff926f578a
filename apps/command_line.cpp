#include "command_line.hpp"

#include <CLI/CLI.hpp>
#include <csignal>

#include "commands.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "core/version.hpp"
#include "distributed/job.hpp"
#include "distributed/stop_signals.hpp"

namespace lockstep {
namespace {

constexpr Index kMaxRanks = 16'384;
constexpr Index kMaxRepeats = Index{1} << 30;

struct Arguments {
  std::string source;
  std::vector<std::string> overrides;
  std::string out;
  std::string ranks;
  std::string nodes;
  std::string gpus;
  std::string episodes;
  std::string partner;
  std::string opponent;
  std::string group;
  std::string video;
  std::vector<std::string> runs;
  std::string like;
  std::string steps = "1000";
  std::string progress;
  std::vector<std::string> over;
  std::string jobs;
  std::string slurm;
  bool resume = false;
  bool stop_with_parent = false;
  bool print_env_id = false;
  bool force = false;
  bool json = false;
};

// Counts are spelt as in configs, so --episodes 1e3 works.
CLI::Validator count_up_to(Index maximum, bool or_auto = false) {
  return {[=](const std::string& text) {
            const Index count = parse_integer(text).value_or(0);
            if ((count >= 1 && count <= maximum) || (or_auto && text == "auto")) return std::string();
            return fmt::format("expected a whole number from 1 to {}{}, found '{}'", maximum, or_auto ? " or auto" : "",
                               printable(text));
          },
          ""};
}

CLI::App* add_command(CLI::App& app, Arguments& arguments, const char* name, const char* purpose, const char* source,
                      const char* source_help, const std::string& example = "algorithm.gamma=0.98") {
  CLI::App* command = app.add_subcommand(name, purpose);
  command->add_option(source, arguments.source, source_help)->required()->type_name("");
  command->add_option("overrides", arguments.overrides, "Settings to change, such as " + example)
      ->type_name("KEY=VALUE");
  return command;
}

void define_file_commands(CLI::App& app, Arguments& arguments) {
  const auto add_reader = [&](const char* name, const char* purpose) {
    CLI::App* command = app.add_subcommand(name, purpose);
    command
        ->add_option("checkpoint", arguments.source,
                     "A run folder, a checkpoint folder, or a .h5, .safetensors or .npz file")
        ->required()
        ->type_name("");
    return command;
  };
  CLI::App* inspect = add_reader("inspect", "Show a checkpoint's step, config and tensors, and verify its checksums");
  inspect->add_flag("--json", arguments.json, "Print JSON");
  inspect->footer("Example: lockstep inspect runs/cartpole");

  CLI::App* convert = add_reader("convert", "Write a checkpoint's policy as ONNX, safetensors, npz or HDF5");
  convert->add_option("out", arguments.out, "Ends in .onnx, .safetensors, .npz or .h5")->required()->type_name("");
  convert->add_option("--like", arguments.like, "Supplies the config, network and modules that a file of tensors lacks")
      ->type_name("CHECKPOINT");
  convert->add_option("--group", arguments.group, "The group of agents, if the checkpoint has several")
      ->type_name("NAME");
  convert->add_flag("--force", arguments.force, "Replace the file if it exists");
  convert->footer(
      "Examples: lockstep convert runs/cartpole/checkpoints/best cartpole.onnx\n"
      "          lockstep convert tuned.safetensors tuned.h5 --like runs/cartpole");
}

void define_sweep(CLI::App& app, Arguments& arguments) {
  CLI::App* sweep =
      add_command(app, arguments, "sweep", "Train every combination of some values; start it again to resume", "config",
                  "A YAML file");
  sweep->add_option("--over", arguments.over, "A key and its values")
      ->required()
      ->allow_extra_args(false)
      ->type_name("KEY=[A,B]");
  sweep->add_option("--out", arguments.out, "Holds a run for each job (default: runs/<name of the config>-sweep)")
      ->type_name("FOLDER");
  sweep->add_option("--ranks", arguments.ranks, "Ranks of each job (default: 1)")
      ->type_name("N")
      ->check(count_up_to(kMaxRanks));
  sweep
      ->add_option("--jobs", arguments.jobs,
                   "The most at once (default: one for each core, or for each --ranks of them)")
      ->type_name("N")
      ->check(count_up_to(kMaxRanks));
  CLI::Option* slurm =
      sweep->add_option("--slurm", arguments.slurm, "Only write the jobs as a Slurm array")->type_name("FILE.sh");
  sweep->add_flag("--force", arguments.force, "Replace that file if it exists")->needs(slurm);
  sweep->footer(
      "Example: lockstep sweep configs/ppo/cartpole.yaml --over 'seed=[1,2,3]' --over 'algorithm.gamma=[0.98,0.99]'");
}

void define_commands(CLI::App& app, Arguments& arguments) {
  app.set_version_flag("--version", fmt::format("lockstep {}", kVersion));
  app.require_subcommand(0, 1);
  app.footer(
      "Exit status: 0 done, 1 failed, 2 bad usage or input, 3 does not fit in memory, 75 stopped with a checkpoint.");

  CLI::App* train =
      add_command(app, arguments, "train", "Train a policy: alone, or under mpirun or srun", "config", "A YAML file");
  train->add_option("--out", arguments.out, "The run folder (default: runs/<name of the config>)")->type_name("RUN");
  train->add_flag("--resume", arguments.resume, "Continue RUN if it has a checkpoint, and otherwise start it");
  train->add_option("--ranks", arguments.ranks, "Start mpirun with N ranks; auto is one per GPU, or 2 on CPUs")
      ->type_name("N")
      ->check(count_up_to(kMaxRanks, true))
      ->take_last();
  train->add_flag("--print-env-id", arguments.print_env_id, "Only print env.id; its simulator need not be installed");
  train->add_option("--progress", arguments.progress, "Append the run's folder, and then each line of metrics, to FILE")
      ->type_name("FILE");
  train->add_flag("--stop-with-parent", arguments.stop_with_parent,
                  "Save and stop if the process that started it ends");
  train->footer("Example: lockstep train configs/ppo/cartpole.yaml seed=2 --ranks 2 --out runs/second");

  CLI::App* plan = add_command(app, arguments, "plan", "Show the memory that a job needs, without starting it",
                               "config", "A YAML file");
  plan->add_option("--ranks", arguments.ranks, "Ranks in the whole job (default: one per GPU, or one per node)")
      ->type_name("N")
      ->check(count_up_to(kMaxRanks));
  plan->add_option("--nodes", arguments.nodes, "Plan for N described nodes instead of this machine")
      ->type_name("N")
      ->check(count_up_to(kMaxRanks));
  plan->add_option("--gpus", arguments.gpus, "The GPUs of each described node")->type_name("2x24GiB");
  plan->add_option("--out", arguments.out, "The run folder, which takes memory if it is on tmpfs")->type_name("DIR");
  plan->add_flag("--json", arguments.json, "Print JSON");
  plan->footer("Example: lockstep plan configs/ppo/acrobot.yaml env.count=512 --ranks 64 --nodes 8 --gpus 8x80GiB");

  CLI::App* eval = add_command(app, arguments, "eval", "Score a checkpoint's policy", "checkpoint",
                               "A run folder, a checkpoint folder or a model.h5", "seed=1000");
  eval->add_option("--episodes", arguments.episodes, "Episodes to play (default: eval.episodes)")
      ->type_name("N")
      ->check(count_up_to(kMaxRepeats));
  eval->add_option("--ranks", arguments.ranks, "Start mpirun with N ranks")
      ->type_name("N")
      ->check(count_up_to(kMaxRanks));
  eval->add_flag("--json", arguments.json, "Print JSON");
  eval->add_option("--partner", arguments.partner, "A checkpoint that plays every second player")
      ->type_name("CHECKPOINT");
  eval->add_option("--opponent", arguments.opponent, "Plays the other teams: random, none or a checkpoint")
      ->type_name("WHO")
      ->excludes("--partner");
  eval->add_option("--video", arguments.video, "Also write a video of the first episode")->type_name("FILE.gif");
  eval->footer("Example: lockstep eval runs/cartpole/checkpoints/best --episodes 100");

  define_sweep(app, arguments);
  define_file_commands(app, arguments);

  CLI::App* report = app.add_subcommand("report", "Draw the curves of some runs on one HTML page");
  report
      ->add_option("runs", arguments.runs,
                   "Run folders, or folders of them; those that differ only in their seeds share a curve")
      ->required()
      ->type_name("RUN");
  report->add_option("--out", arguments.out, "The page (default: report.html, in the folder if one is given)")
      ->type_name("FILE.html");
  report->add_flag("--json", arguments.json, "Print the results as JSON, and write a page only with --out");
  report->footer("Example: lockstep report runs/cartpole runs/cartpole-2 --out cartpole.html");

  CLI::App* check = add_command(app, arguments, "check",
                                "Show how an environment is understood, and test it against the interface's rules",
                                "id", "An env.id, or a config", "env.options.size=8");
  check->add_option("--steps", arguments.steps, "Steps of each trial (default: 1000)")
      ->type_name("N")
      ->check(count_up_to(kMaxRepeats));
  check->footer(
      "Examples: lockstep check plugin:./libmine.so env.options.size=8\n"
      "          lockstep check mine.yaml");

  app.add_subcommand("doctor", "Report on MPI, GPUs and limits, and check them")
      ->footer("Example: mpirun -np 2 lockstep doctor");
}

// Through run_job, so that under a launcher it is told once.
ExitCode refuse_usage(const std::string& problem) {
  return run_job([](const Group&) { return ExitCode::kBadInput; }, problem);
}

ExitCode dispatch(int argc, char** argv) {
  CLI::App app("Synchronous reinforcement learning on MPI ranks and GPUs.", "lockstep");
  Arguments given;
  define_commands(app, given);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return ExitCode::kDone;
  } catch (const CLI::ParseError& error) {
    const auto used = app.get_subcommands();
    return refuse_usage(
        fmt::format("{}; see `lockstep {}--help`", error.what(), used.empty() ? "" : used.front()->get_name() + " "));
  }

  if (given.print_env_id) return print_env_id_command(given.source, given.overrides);
  if (given.stop_with_parent) stop_with_parent();
  if (app.got_subcommand("train"))
    return train_command({given.source, given.overrides, given.out, given.resume, nullptr, given.progress},
                         given.ranks);
  if (app.got_subcommand("sweep")) {
    return sweep_command({given.source, given.overrides, given.over, given.out, parse_integer(given.ranks).value_or(1),
                          parse_integer(given.jobs)},
                         given.slurm, given.force);
  }
  if (app.got_subcommand("eval")) {
    if (!given.opponent.empty())
      given.overrides.push_back("eval.opponent=" + Value::scalar(given.opponent, true).yaml());
    return eval_command({given.source, given.overrides, parse_integer(given.episodes), given.partner, given.video},
                        parse_integer(given.ranks), given.json);
  }
  if (app.got_subcommand("plan")) {
    const MachineDescription machine{parse_integer(given.ranks), parse_integer(given.nodes),
                                     given.gpus.empty() ? std::nullopt : std::optional(given.gpus)};
    return plan_command({given.source, given.overrides, given.out}, machine, given.json);
  }
  if (app.got_subcommand("inspect")) return inspect_command(given.source, given.json);
  if (app.got_subcommand("convert"))
    return convert_command({given.source, given.out, given.like, given.force, given.group});
  if (app.got_subcommand("check"))
    return check_command(given.source, given.overrides, parse_integer(given.steps).value());
  if (app.got_subcommand("report")) return report_command(given.runs, given.out, given.json);
  if (app.got_subcommand("doctor")) return doctor_command();
  return refuse_usage(
      "give a command: train, plan, eval, sweep, inspect, convert, report, check or doctor; see `lockstep --help`");
}

}  // namespace

int run_command_line(int argc, char** argv) {
  try {
    open_closed_standard_streams();
    // A write past `ulimit -f` then fails as on a full disk.
    if (std::signal(SIGXFSZ, SIG_IGN) == SIG_ERR) fail("cannot ignore SIGXFSZ: {}", errno_text());
    return static_cast<int>(dispatch(argc, argv));
  } catch (const std::exception& exception) {
    const Error error = as_error(exception);
    print_error(error.what());
    return static_cast<int>(error.code());
  }
}

}  // namespace lockstep

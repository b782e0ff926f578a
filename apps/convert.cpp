#include "export/convert.hpp"

#include <csignal>

#include "commands.hpp"
#include "core/units.hpp"
#include "distributed/job.hpp"

namespace lockstep {

ExitCode convert_command(const ConvertRequest& request) {
  // Past a limit on file sizes a write then fails, and the draft is removed.
  if (std::signal(SIGXFSZ, SIG_IGN) == SIG_ERR) fail("cannot ignore SIGXFSZ: {}", errno_text());
  const Conversion done = convert(request);

  print_result(fmt::format("Wrote {} ({}): the policy at step {}.\n", request.out.string(), format_bytes(done.bytes),
                           format_count(done.step)));
  return ExitCode::kDone;
}

}  // namespace lockstep

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "report/run_history.hpp"

namespace lockstep {

// Every page starts so, which tells one that may be replaced from a file of the user's.
inline constexpr std::string_view kReportOpening = "<!doctype html>\n<!-- lockstep report -->\n";

// One page that needs no script and no other file. Runs that differ only in their seeds share a curve.
std::string report_page(const std::vector<RunHistory>& runs);

}  // namespace lockstep

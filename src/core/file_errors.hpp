#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace lockstep {

// The system's words for a failed call on a file, followed by what to try.
std::string explain_file_error(int error_number);

// "cannot <doing>: <paths>: <reason and what to try>".
std::string describe_file_error(std::string_view doing, const std::filesystem::filesystem_error& error);

// Runs `work`, and turns a failure of std::filesystem into an Error that says what was being done.
void with_file_errors(std::string_view doing, const std::function<void()>& work);

}  // namespace lockstep

#pragma once

#include <array>
#include <csignal>

namespace lockstep {

// What terminals, schedulers and limits send to ask for an end.
inline constexpr std::array kStopSignals = {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};

// False for HUP under nohup.
bool asks_for_stop(int signal);

// From here on those signals only ask for a stop, and a closed pipe only fails the write. A second INT ends the
// process.
void catch_stop_signals();
bool stop_was_signalled();

// As if a signal had come, and as if none had.
void ask_for_stop();
void withdraw_stop();

}  // namespace lockstep

#include "env/python/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <span>
#include <thread>

#include "core/error.hpp"
#include "core/stopwatch.hpp"
#include "memory/host_pages.hpp"

namespace lockstep {
namespace {

constexpr int kFirstPassed = 3;

void check(int error) {
  if (error != 0) fail("cannot prepare a process: {}", errno_text(error));
}

template <class T, int (*Start)(T*), int (*Finish)(T*)>
struct Initialised {
  Initialised() { check(Start(&value)); }
  ~Initialised() { Finish(&value); }
  Initialised(const Initialised&) = delete;
  Initialised& operator=(const Initialised&) = delete;

  T value{};
};

using Actions =
    Initialised<posix_spawn_file_actions_t, posix_spawn_file_actions_init, posix_spawn_file_actions_destroy>;
using Attributes = Initialised<posix_spawnattr_t, posix_spawnattr_init, posix_spawnattr_destroy>;

// Returns copies that must stay open until the child has started.
std::vector<Descriptor> arrange_descriptors(Actions& actions, int input, const std::vector<int>& passed) {
  const int end = kFirstPassed + static_cast<int>(passed.size());
  std::vector<Descriptor> copies;
  const auto pass = [&](int source, int target) {
    // From beyond the targets, so that none is overwritten before its turn.
    copies.emplace_back(fcntl(source, F_DUPFD_CLOEXEC, end), "fcntl");
    check(posix_spawn_file_actions_adddup2(&actions.value, copies.back().number(), target));
  };
  pass(input, STDIN_FILENO);
  pass(STDERR_FILENO, STDOUT_FILENO);
  for (int target = kFirstPassed; target < end; ++target) pass(passed[target - kFirstPassed], target);
  // MPI leaves sockets open across exec.
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int number = std::stoi(entry.path().filename());
    if (number >= end) check(posix_spawn_file_actions_addclose(&actions.value, number));
  }
  return copies;
}

void arrange_signals(Attributes& attributes) {
  sigset_t blocked;
  sigemptyset(&blocked);
  // A terminal may stop a background group that writes to it, unless TTOU is blocked.
  for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGTTOU}) sigaddset(&blocked, signal);
  check(posix_spawnattr_setsigmask(&attributes.value, &blocked));
  check(posix_spawnattr_setpgroup(&attributes.value, 0));
  check(posix_spawnattr_setflags(&attributes.value, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP));
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

// Leaves `text` empty if the process has gone.
template <class... Args>
void read_proc(std::span<char> text, fmt::format_string<Args...> format, Args&&... args) {
  std::array<char, 64> path{};
  fmt::format_to_n(path.data(), path.size() - 1, format, std::forward<Args>(args)...);
  const int number = open(path.data(), O_RDONLY | O_CLOEXEC);
  const ssize_t got = number < 0 ? 0 : read(Descriptor(number, "open").number(), text.data(), text.size() - 1);
  text[std::max<ssize_t>(got, 0)] = '\0';
}

void add_family(Index process, ProcessMemory& memory) {
  std::array<char, 4096> text{};
  read_proc(text, "/proc/{}/statm", process);
  char* next = text.data();
  std::array<Bytes, 3> pages{};  // mapped, resident, shared
  for (Bytes& count : pages) count = std::strtoll(next, &next, 10);
  memory.own += (pages[1] - pages[2]) * page_bytes();
  memory.shared = std::max(memory.shared, pages[2] * page_bytes());

  read_proc(text, "/proc/{0}/task/{0}/children", process);
  next = text.data();
  while (const Index child = std::strtoll(next, &next, 10)) add_family(child, memory);
}

}  // namespace

Process::Process(std::vector<std::string> command, std::vector<std::string> variables, int input,
                 std::vector<int> passed) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot make a pipe: {}", errno_text());
  const Descriptor far_end(ends[0], "pipe2");
  lifeline_ = Descriptor(ends[1], "pipe2");
  passed.push_back(far_end.number());

  // Not fork, which would copy the page tables of the arenas, and which some MPI transports forbid.
  Actions actions;
  Attributes attributes;
  const std::vector<Descriptor> copies = arrange_descriptors(actions, input, passed);
  arrange_signals(attributes);
  const int error = posix_spawnp(&id_, command.front().c_str(), &actions.value, &attributes.value,
                                 pointers_to(command).data(), pointers_to(variables).data());
  if (error != 0) throw std::system_error(error, std::generic_category());

  // When our end of the pipe closes, the kernel itself sends KILL to the group. Unlike a parent-death signal, that
  // reaches an interpreter behind a wrapper script, and the simulators that an environment has started.
  if (fcntl(far_end.number(), F_SETOWN, -id_) != 0 || fcntl(far_end.number(), F_SETSIG, SIGKILL) != 0 ||
      fcntl(far_end.number(), F_SETFL, O_ASYNC) != 0) {
    const std::string reason = errno_text();
    kill_group();
    fail("cannot tie a process to its rank: {}", reason);
  }
}

Process::~Process() { kill_group(); }

void Process::kill_group() const {
  kill(-id_, SIGKILL);  // fails only if all have ended
  while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
}

std::optional<std::string> Process::ending() const {
  siginfo_t info{};
  // Not reaped yet, so that no other process can get its number before the group is killed.
  if (waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return "ended";  // SIGCHLD is being ignored
  if (info.si_pid == 0) return std::nullopt;
  if (info.si_code == CLD_EXITED) return fmt::format("exited with status {}", info.si_status);
  return fmt::format("was ended by signal {} ({}){}", info.si_status,
                     strsignal(info.si_status),  // NOLINT(concurrency-mt-unsafe): only the main thread asks
                     info.si_status == SIGKILL ? ", as happens when memory runs out" : "");
}

std::optional<std::string> Process::await_ending(double seconds) const {
  for (const Stopwatch waited; !ending() && waited.seconds() < seconds;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return ending();
}

void Process::signal(int number) const {
  kill(id_, number);  // fails only if it has ended
}

ProcessMemory Process::memory() const {
  ProcessMemory memory;
  add_family(id_, memory);
  return memory;
}

}  // namespace lockstep

#include "base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <mutex>
#include <sstream>

#include "base/text.h"

namespace gputend {

namespace {

// Adds a child to the abandoned ones, and reaps those that have ended.
void reap_leftovers(pid_t another) {
  static std::mutex mutex;
  static auto* const leftovers =
      new std::vector<pid_t>;  // Never destroyed, since threads may outlive main().
  const std::scoped_lock lock(mutex);
  if (another > 0) leftovers->push_back(another);
  std::erase_if(*leftovers, [](pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) != 0; });
}

}  // namespace

ChildProcess::~ChildProcess() {
  kill();
  reap_leftovers(pid_);
}

Result<ChildProcess> ChildProcess::spawn(const std::string& program,
                                         const std::vector<std::string>& arguments,
                                         const std::map<int, int>& descriptors,
                                         const std::optional<std::vector<std::string>>& variables) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const auto& [theirs, ours] : descriptors) posix_spawn_file_actions_adddup2(&actions, ours, theirs);
  const int first_closed = std::max(3, descriptors.empty() ? 0 : descriptors.rbegin()->first + 1);
  for (int fd = 0; fd < first_closed; ++fd) {
    if (!descriptors.contains(fd)) posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, first_closed);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

  auto words = arguments;
  auto settings = variables;
  pid_t pid = 0;
  const int error = posix_spawn(&pid, program.c_str(), &actions, &attributes, pointers_to(words).data(),
                                settings ? pointers_to(*settings).data() : environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return fail_system(error, "cannot start {}", program);
  return ChildProcess(pid);
}

void ChildProcess::kill() const {
  if (pid_ <= 0) return;
  // The child may have left its group, and under qemu it may not have made it yet.
  ::kill(pid_, SIGKILL);
  ::kill(-pid_, SIGKILL);
}

std::optional<ChildProcess::Ending> ChildProcess::reap() {
  int status = 0;
  const auto waited = pid_ > 0 ? ::waitpid(pid_, &status, WNOHANG) : 0;
  if (waited == 0) return std::nullopt;
  pid_ = 0;
  if (waited < 0) return Ending{.success = false, .description = "ended with an unknown status"};
  if (WIFSIGNALED(status)) {
    const char* name = ::sigabbrev_np(WTERMSIG(status));
    return Ending{.success = false, .description = fmt::format("was killed by SIG{}", name ? name : "RT")};
  }
  return Ending{.success = status == 0, .description = fmt::format("exited with {}", WEXITSTATUS(status))};
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](auto& word) { return word.data(); });
  return pointers;
}

std::string host_name() { return Directory("/proc").text("sys/kernel/hostname"); }

std::string process_name(const Directory& proc, int pid) {
  return printable(proc.text(fmt::format("{}/comm", pid)));
}

std::vector<std::string> own_command(int argc) {
  std::vector<std::string> words;
  std::istringstream line(read_file("/proc/self/cmdline").value_or(""));
  for (std::string word; std::getline(line, word, '\0');) words.push_back(word);
  words.resize(static_cast<std::size_t>(std::max(1, static_cast<int>(words.size()) - argc + 1)));
  return words;
}

}  // namespace gputend

#include "actions/site_command.h"

#include <sys/mman.h>

#include <cerrno>
#include <thread>

#include "base/fd.h"
#include "base/process.h"

namespace gputend::actions {

Result<> run_site_command(const std::vector<std::string>& program, const std::string& input, Duration timeout,
                          const std::stop_token& stop) {
  using namespace std::chrono_literals;
  // A file in memory rather than a pipe, so that a command that never reads cannot hold us up.
  const Fd source(::memfd_create("fault", MFD_CLOEXEC));
  if (!source || ::pwrite(source.get(), input.data(), input.size(), 0) != std::ssize(input)) {
    return fail_system(errno, "cannot prepare the input of {}", program.front());
  }
  auto child = ChildProcess::spawn(program.front(), program,
                                   {{0, source.get()}, {1, STDERR_FILENO}, {2, STDERR_FILENO}});
  GPUTEND_TRY(child);

  const auto deadline = Clock::now() + timeout;
  bool killed = false;
  // After the kill, a moment more to reap it; one that is stuck in the kernel is left.
  for (auto until = deadline; Clock::now() < until || !killed; std::this_thread::sleep_for(20ms)) {
    if (const auto ending = child->reap()) {
      if (ending->success) return {};
      if (!killed) return fail("{} {}", program.front(), ending->description);
      break;
    }
    if (!killed && (Clock::now() >= deadline || stop.stop_requested())) {
      child->kill();
      killed = true;
      until = Clock::now() + 1s;
    }
  }
  return fail("{} was killed {}", program.front(),
              stop.stop_requested() ? "as the agent stopped" : "after " + format_duration(timeout));
}

}  // namespace gputend::actions

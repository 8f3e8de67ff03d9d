#include "base/run_child.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <thread>

#include "base/fd.h"
#include "base/text.h"

namespace gputend {
namespace {

// Polls, because kernels such as RHEL 8's have no pidfd. The pause grows with the time already waited.
std::optional<ChildProcess::Ending> await_child(ChildProcess& child, Instant deadline,
                                                const std::stop_token& stop) {
  for (const auto start = Clock::now();;) {
    if (auto ending = child.reap()) return ending;
    const auto now = Clock::now();
    if (now >= deadline || stop.stop_requested()) return std::nullopt;
    std::this_thread::sleep_for(std::clamp<Clock::duration>((now - start) / 16, Duration(1), Duration(20)));
  }
}

Result<std::string> read_captured(const Fd& file) {
  return read_file(fmt::format("/proc/self/fd/{}", file.get()), 16 * kMebibyte);
}

}  // namespace

Result<ChildResult> run_child(const ChildCommand& command, Instant deadline, const std::stop_token& stop) {
  // The streams are files in memory. With pipes, a full buffer could block us or the child.
  Fd input;
  Fd output;
  Fd errors;
  std::map<int, int> streams = {{STDOUT_FILENO, STDERR_FILENO}, {STDERR_FILENO, STDERR_FILENO}};
  const auto attach = [&](Fd& file, int stream) {
    file = Fd(::memfd_create("stream", MFD_CLOEXEC));
    streams[stream] = file.get();
    return static_cast<bool>(file);
  };
  if (const auto& text = command.input;
      text && (!attach(input, STDIN_FILENO) ||
               ::pwrite(input.get(), text->data(), text->size(), 0) != std::ssize(*text)))
    return fail_system(errno, "cannot prepare the input of {}", command.program);
  if (command.capture && (!attach(output, STDOUT_FILENO) || !attach(errors, STDERR_FILENO)))
    return fail_system(errno, "cannot prepare the output of {}", command.program);
  if (command.lock >= 0) streams[STDERR_FILENO + 1] = command.lock;
  auto child = ChildProcess::spawn(command.program, command.arguments, streams, command.variables);
  GPUTEND_TRY(child);

  ChildResult result{.ending = await_child(*child, deadline, stop)};
  if (!result.ending) {
    child->kill();
    // The child may have succeeded just before the signal.
    const auto late = await_child(*child, Clock::now() + std::chrono::seconds(1), {});
    if (late && late->success) result.ending = late;
  }
  if (command.capture) {
    result.output = read_captured(output);
    result.errors = read_captured(errors).value_or("");
  }
  return result;
}

}  // namespace gputend

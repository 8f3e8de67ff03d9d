#include "base/log.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <mutex>

#include "base/text.h"
#include "base/time.h"
#include "base/worker.h"

namespace gputend::log {
namespace {

constexpr std::size_t kLongestBacklog = std::size_t{256} << 10U;
constexpr auto kPatienceForFile = std::chrono::seconds(1);

struct Backlog {
  std::mutex mutex;
  std::string text;
  std::uint64_t dropped = 0;
  std::optional<Instant> writing_since;  // to a file, on a thread that does not hold the mutex meanwhile
  std::condition_variable written;
};

std::atomic<bool> silent = false;

Backlog& backlog() {
  static auto* const instance =
      new Backlog;  // Never destroyed, since a thread may log while the process ends.
  return *instance;
}

std::string line_of(std::string_view level, std::string_view message) {
  return fmt::format("{} {}: {}\n", format_time(wall_now()), level, printable(message));
}

// False if the rest must wait for room.
bool drop_written(Backlog& waiting, ssize_t written, int error) {
  auto& text = waiting.text;
  if (written < 0 && (error == EAGAIN || error == EINTR)) return false;
  text.erase(0, written > 0 ? static_cast<std::size_t>(written) : text.size());
  if (text.empty() && waiting.dropped > 0)
    text = line_of("warning", "the log was not being read, and lost " +
                                  count_of(std::exchange(waiting.dropped, 0), "line"));
  return true;
}

// A pipe that is writable takes PIPE_BUF bytes without blocking.
void write_what_fits(Backlog& waiting) {
  const auto& text = waiting.text;
  for (pollfd out{.fd = STDERR_FILENO, .events = POLLOUT, .revents = 0};
       !text.empty() && ::poll(&out, 1, 0) > 0;) {
    const auto written = ::write(STDERR_FILENO, text.data(), std::min<std::size_t>(text.size(), PIPE_BUF));
    if (!drop_written(waiting, written, errno)) return;
  }
}

void write_to_file() {
  auto& waiting = backlog();
  std::unique_lock lock(waiting.mutex);
  for (bool has_room = true; has_room && !waiting.text.empty();) {
    const auto text = waiting.text;
    lock.unlock();
    const auto written = ::write(STDERR_FILENO, text.data(), text.size());
    const int error = errno;
    lock.lock();
    has_room = drop_written(waiting, written, error);
  }
  waiting.writing_since.reset();
  waiting.written.notify_all();
}

// poll() calls a file writable even while its disk has stalled, so a thread takes that risk.
void write_backlog(std::unique_lock<std::mutex>& lock) {
  static const bool is_file = [] {
    struct stat status{};
    return ::fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode);
  }();
  auto& waiting = backlog();
  if (waiting.text.empty()) return;
  if (is_file && !waiting.writing_since && start_detached(write_to_file))
    waiting.writing_since = Clock::now();
  if (const auto since = waiting.writing_since) {
    waiting.written.wait_until(lock, *since + kPatienceForFile,
                               [&] { return waiting.writing_since != since; });
  } else {
    write_what_fits(waiting);
  }
}

}  // namespace

void write(std::string_view level, std::string_view message) {
  if (silent) return;
  const auto line = line_of(level, message);
  auto& waiting = backlog();
  std::unique_lock lock(waiting.mutex);
  if (waiting.text.size() < kLongestBacklog) {
    waiting.text += line;
  } else {
    ++waiting.dropped;
  }
  write_backlog(lock);
}

void flush() {
  std::unique_lock lock(backlog().mutex);
  write_backlog(lock);
}

void silence() { silent = true; }

}  // namespace gputend::log

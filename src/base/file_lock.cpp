#include "base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <thread>

namespace gputend {

Result<Fd> lock_file(const Path& file, Instant deadline, const std::stop_token& stop) {
  Fd lock(::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock) return fail_system(errno, "cannot open {}", file.string());
  while (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (const int error = errno; error != EWOULDBLOCK || Clock::now() >= deadline || stop.stop_requested())
      return fail_system(error, "cannot lock {}", file.string());
    std::this_thread::sleep_for(Duration(5));
  }
  return lock;
}

}  // namespace gputend

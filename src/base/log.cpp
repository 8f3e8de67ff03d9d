#include "base/log.h"

#include <atomic>
#include <cstdio>

#include "base/text.h"
#include "base/time.h"

namespace gputend::log {
namespace {
std::atomic<bool> silent = false;
}

void write(std::string_view level, std::string_view message) {
  if (silent) return;
  const auto line = fmt::format("{} {}: {}\n", format_time(wall_now()), level, printable(message));
  static_cast<void>(std::fputs(line.c_str(), stderr));
}

void silence() { silent = true; }

}  // namespace gputend::log

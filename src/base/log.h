#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

// Logs one line per message to stderr, and is safe from any thread. Control characters are replaced. A full
// pipe never blocks the caller, and a stalled disk blocks for one second in all. Up to 256 KiB of lines are
// kept for later, and further ones are counted and dropped.
namespace gputend::log {

void write(std::string_view level, std::string_view message);

// Writes the lines that were kept, as far as there is room now.
void flush();

// Turns logging off. One-shot commands do this, because their output already says everything.
void silence();

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write("info", fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write("warning", fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace gputend::log

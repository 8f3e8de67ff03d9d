#pragma once

#include <limits>

#include "base/json.h"

// The agent's documents as text. Users' text in them never reaches the terminal as anything but text.
namespace gputend::cli {

struct Screen {
  std::size_t width = std::numeric_limits<std::size_t>::max();
  std::size_t height = std::numeric_limits<std::size_t>::max();
  bool is_terminal = false;
  bool colour = false;

  // That of standard output, now. A pipe has no limits, and NO_COLOR is respected.
  static Screen detect();
};

// The recent utilisation of each GPU, as a chart of one line.
using Charts = std::map<int, std::string>;

std::string status_text(const Json& status, const Screen& screen, const Charts& charts = {});
std::string process_text(const Json& status, const Screen& screen);
std::string event_text(const Json& events, const Screen& screen);

}  // namespace gputend::cli

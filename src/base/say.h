#pragma once

#include <cstdio>

#include "base/text.h"

namespace gputend {

// Tells the user, on stderr. A line that cannot be written is lost: under a scheduler stderr is the job's
// file, and its full disk must not change a hook's exit status.
inline void say(std::string_view text) {
  static_cast<void>(std::fputs(("gputend: " + printable(text) + "\n").c_str(), stderr));
}

}  // namespace gputend

#pragma once

#include "base/files.h"

namespace gputend {

// Whether a process listens on this Unix socket, as opposed to a file that one left behind. Never blocks.
bool is_listening(const Path& socket);

}  // namespace gputend

#pragma once

#include "base/files.h"

namespace gputend {

// Whether a process listens on this Unix socket, as opposed to a file that one left behind. Never blocks.
bool is_listening(const Path& socket);

// The process that listens there. Nothing if there is none, or it is outside our PID namespace.
std::optional<int> listener_of(const Path& socket);

// Listens on a socket to which only our own user may connect. It replaces one that nobody listens on.
Result<Fd> listen_privately(const Path& socket);

}  // namespace gputend

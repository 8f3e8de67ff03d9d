#pragma once

#include <stop_token>

#include "base/files.h"
#include "base/time.h"

namespace gputend {

// Creates the file, and locks it until every copy of the descriptor is closed. Other users cannot open the
// file, so they cannot hold the lock. The error is EWOULDBLOCK if it is still held at the deadline or the
// stop.
Result<Fd> lock_file(const Path& file, Instant deadline, const std::stop_token& stop = {});

}  // namespace gputend

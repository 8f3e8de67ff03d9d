#pragma once

#include <string>

#include "model/snapshot.h"

namespace gputend {

// The document of `status --json`. Fields may be added, never removed or changed.
std::string status_json(const Snapshot& snapshot);

}  // namespace gputend

#pragma once

#include "base/files.h"

namespace gputend {

// Adds two vectors on one GPU or MIG device, and checks every sum. It changes the environment, may hang and
// frees nothing: give it a process of its own.
Result<> add_vectors(const std::vector<Path>& driver_roots, const std::string& uuid);

}  // namespace gputend

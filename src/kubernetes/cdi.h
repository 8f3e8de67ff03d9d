#pragma once

#include "base/files.h"
#include "model/snapshot.h"

namespace gputend::kubernetes {

// Writes the CDI spec of the NVIDIA GPUs into `directory`, unless it is there already.
Result<> write_cdi_spec(const Path& directory, const Snapshot& snapshot);

}  // namespace gputend::kubernetes

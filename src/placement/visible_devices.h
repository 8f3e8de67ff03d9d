#pragma once

#include "base/environment.h"
#include "model/snapshot.h"

namespace gputend::placement {

// What makes CUDA and ROCm see no GPU.
Variables hidden_devices();

// What makes them see these and no others. The holds' GPUs must be in the snapshot.
Variables visible_devices(const Snapshot& snapshot, const Holds& holds);

}  // namespace gputend::placement

#pragma once

#include "batch/tool.h"
#include "model/snapshot.h"

namespace gputend::batch {

// What makes CUDA and ROCm see no GPU.
Variables hidden_devices();

// What makes them see these and no others. The shares' GPUs must be in the snapshot.
Variables visible_devices(const Snapshot& snapshot, const std::vector<Share>& shares);

// Null for a card that has been taken out.
const GpuState* gpu_of(const Snapshot& snapshot, const Share& share);

}  // namespace gputend::batch

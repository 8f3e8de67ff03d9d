#pragma once

#include "model/snapshot.h"

namespace gputend::placement {

// An NCCL topology file knows better than a virtual machine's kernel, and the driver better than the rest.
std::optional<int> numa_of(const Identity& gpu, const Machine& machine);

// Joins what the drivers say of their GPUs with what is known of the machine.
Topology connect(const std::vector<GpuState>& gpus, const Machine& machine);

}  // namespace gputend::placement

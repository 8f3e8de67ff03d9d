#pragma once

#include "sources/nvidia/gpu_calls.h"
#include "sources/nvidia/library.h"

namespace gputend::nvml {

// The MIG devices of a GPU whose identity is otherwise known.
std::vector<Partition> read_mig_devices(const Library& library, GpuCalls& gpu, const Identity& parent,
                                        const Path& host_root);

}  // namespace gputend::nvml

#pragma once

#include "base/files.h"
#include "model/sample.h"
#include "sources/nvidia/gpu_calls.h"

// From NVML's calls and units to a Sample. Each function sets or forgets every reading that it is in charge
// of.
namespace gputend::nvml {

// What changes from second to second, or decides health.
void read_quick(const Api& api, GpuCalls& gpu, Sample& sample);

// What seldom changes or is slow to ask.
void read_costly(const Api& api, GpuCalls& gpu, Sample& sample);

std::optional<std::vector<Process>> read_processes(const Api& api, GpuCalls& gpu, const Path& host_root);

}  // namespace gputend::nvml

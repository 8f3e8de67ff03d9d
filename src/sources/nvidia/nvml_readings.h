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

// Part of read_quick, and all that a MIG device's own handle gives.
void read_memory(const Api& api, GpuCalls& gpu, Readings& readings);

}  // namespace gputend::nvml

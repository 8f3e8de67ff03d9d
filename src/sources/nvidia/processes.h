#pragma once

#include "base/files.h"
#include "model/sample.h"
#include "sources/nvidia/gpu_calls.h"

namespace gputend::nvml {

// In order of their ids, each once. Nothing if the driver cannot list them.
std::optional<std::vector<Process>> read_processes(const Api& api, GpuCalls& gpu, const Path& host_root);

}  // namespace gputend::nvml

#pragma once

#include <memory>
#include <vector>

#include "base/files.h"
#include "sources/driver.h"

namespace gputend {

// NVIDIA GPUs through NVML. Run it only in a reader process: its calls can hang or crash.
// With `attach_lazily` NVML is asked to leave alone each GPU that is not opened.
std::unique_ptr<Driver> nvidia_driver(const Path& host_root, const std::vector<Path>& driver_roots,
                                      bool attach_lazily);

}  // namespace gputend

#pragma once

#include <memory>

#include "base/files.h"
#include "sources/driver.h"

namespace gputend {

// AMD GPUs through sysfs and KFD. Run it only in a reader process: a read can block in the firmware.
std::unique_ptr<Driver> amd_driver(const Path& host_root);

}  // namespace gputend

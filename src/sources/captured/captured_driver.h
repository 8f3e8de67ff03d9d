#pragma once

#include <memory>
#include <vector>

#include "base/files.h"
#include "sources/driver.h"

namespace gputend {

// Replays saved `nvidia-smi -q -x` output. Several files are parts of one node.
Result<std::unique_ptr<Driver>> captured_driver(const std::vector<Path>& files);

}  // namespace gputend

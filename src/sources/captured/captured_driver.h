#pragma once

#include <map>
#include <memory>
#include <vector>

#include "model/machine.h"
#include "sources/driver.h"

namespace gputend {

struct Replay {
  std::map<Vendor, std::unique_ptr<Driver>> drivers;
  Machine machine;
};

// From saved `nvidia-smi -q -x` and `nvidia-smi topo -m` output and NCCL topology files, all of one node.
Result<Replay> replay(const std::vector<Path>& files);

}  // namespace gputend

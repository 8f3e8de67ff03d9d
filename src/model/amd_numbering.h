#pragma once

#include <string>
#include <vector>

#include "model/snapshot.h"

namespace gputend {

struct NumberedDevice {
  int id = 0;
  const GpuState* gpu = nullptr;
  std::string device;  // as AMD's device plugin names it
};

// The ids of AMD's exporter: AMD's GPUs in PCI order, each partition counting as one. NVIDIA's GPUs follow,
// so that on a node with only those the id is our index. The result points into the snapshot.
std::vector<NumberedDevice> amd_numbering(const Snapshot& snapshot);

}  // namespace gputend

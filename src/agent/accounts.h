#pragma once

#include "model/snapshot.h"

namespace gputend {

// How long each workload has held its GPUs and kept them busy. A workload's account ends with it.
class Accounts {
 public:
  // Charges the time since the last call, and writes the totals into the snapshot.
  void charge(Snapshot& snapshot);

 private:
  struct OfGpu {
    std::map<std::string, Usage> usage;
    Instant idle_since;
  };
  OfGpu charge(GpuState& gpu, const OfGpu& before, Instant now) const;
  std::map<int, OfGpu> gpus_;
  Instant last_;
};

}  // namespace gputend

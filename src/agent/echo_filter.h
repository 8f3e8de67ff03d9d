#pragma once

#include <map>

#include "model/event.h"

namespace gputend {

// NVML and the kernel log both tell of an Xid, in either order. Each telling pairs off with one from the
// other.
class EchoFilter {
 public:
  bool is_echo(const Event& event, Instant now);

 private:
  struct Unpaired {
    std::int64_t from_log = 0;  // negative while NVML is ahead
    Instant last;
  };
  std::map<std::pair<PciAddress, int>, Unpaired> unpaired_;
};

}  // namespace gputend

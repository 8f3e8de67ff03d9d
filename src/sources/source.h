#pragma once

#include <vector>

#include "base/time.h"
#include "sources/report.h"

namespace gputend {

// One vendor's reports, as the agent's thread sees them. No method blocks.
class Source {
 public:
  virtual ~Source() = default;

  virtual Vendor vendor() const = 0;

  // Call when fd() is readable, and at least once an interval.
  virtual std::vector<Report> collect(Instant now) = 0;

  // Negative when there is nothing to wait on.
  virtual int fd() const { return -1; }

  // Gives up on a driver that has stopped answering, and starts afresh as soon as that is possible.
  virtual void restart() {}
};

}  // namespace gputend

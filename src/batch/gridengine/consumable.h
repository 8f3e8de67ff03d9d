#pragma once

#include <atomic>

#include "base/worker.h"
#include "batch/gridengine/master.h"

namespace gputend::batch::gridengine {

// Keeps the host's consumable at what jobs can have, without making a report wait for the master. It changes
// only a plain number that is there already, and needs this host to be an administrative one.
class Consumable {
 public:
  Consumable(Master master, std::string host);

  void keep_at(int capacity);
  // What the master had when it was last heard.
  std::optional<int> capacity() const;

 private:
  static constexpr int kUnknown = -1;
  Duration step(const std::stop_token& stop);

  Master master_;
  std::string host_;
  std::atomic<int> wanted_ = kUnknown;
  std::atomic<int> known_ = kUnknown;
  Worker worker_;
};

}  // namespace gputend::batch::gridengine

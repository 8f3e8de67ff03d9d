#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "model/snapshot.h"

namespace gputend::metrics {

inline constexpr const char* kContentType = "text/plain; version=0.0.4; charset=utf-8";

// Prometheus's text format, rendered at most once a snapshot. Safe from any thread.
class Exposition {
 public:
  std::string text(const std::shared_ptr<const Snapshot>& snapshot);

 private:
  std::mutex mutex_;
  std::shared_ptr<const Snapshot> rendered_;
  std::string text_;
};

}  // namespace gputend::metrics

#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "model/sample.h"

namespace gputend::amd {

// The error counters in a device's ras/ directory. Without one, ECC is not monitored and nothing is set.
class RasFiles {
 public:
  RasFiles() = default;
  explicit RasFiles(const Path& device);

  void read_counters(const Directory& device, Sample& sample) const;

 private:
  struct Counter {
    EccBlock block;
    std::string file;
  };
  std::vector<Counter> counters_;
};

// Fatal events and bad pages.
void read_ras_history(const Directory& device, Readings& readings);

}  // namespace gputend::amd

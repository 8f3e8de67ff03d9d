#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "model/readings.h"

namespace gputend::amd {

// The text files that hold one number each: hwmon's and a few of the device's own.
class SensorFiles {
 public:
  SensorFiles() = default;
  // Finds out which files this GPU has, and what its temperature sensors measure.
  explicit SensorFiles(const Path& device);

  // Reads only what is still unknown, since the gpu_metrics table gives most of it in one read.
  void fill(const Directory& device, Readings& readings) const;
  void read_limits(const Directory& device, Readings& readings) const;

 private:
  struct Sensor {
    std::string file;  // below the device's directory
    Reading reading;
    double divisor;
    bool zero_is_unknown = false;
  };
  static void read(const std::vector<Sensor>& sensors, const Directory& device, Readings& readings);

  std::vector<Sensor> sensors_;
  std::vector<Sensor> limits_;
};

}  // namespace gputend::amd

#pragma once

#include <optional>
#include <string_view>

#include "model/sample.h"

namespace gputend::amd {

// Decodes the driver's binary gpu_metrics table, versions 1.1 to 1.9. Gives nothing for any other version or
// for a table of the wrong size: revisions move fields around, so a guess would be a wrong reading.
// kTemperature is set only where there is an edge sensor.
std::optional<Sample> decode_gpu_metrics(std::string_view table);

// 16 GT/s is generation 4.
std::optional<double> pcie_generation(std::optional<double> gigatransfers);

}  // namespace gputend::amd

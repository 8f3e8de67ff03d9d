#pragma once

#include <vector>

#include "base/files.h"
#include "model/pci_address.h"

namespace gputend {

// Gives the GPU's compute mode as NVML's number, after setting it if `mode` is such a number or "exclusive".
// It may block for ever, so call it in a child process.
Result<unsigned> compute_mode(const std::vector<Path>& driver_roots, PciAddress pci, const std::string& mode);

}  // namespace gputend

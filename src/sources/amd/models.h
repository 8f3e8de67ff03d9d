#pragma once

#include <cstdint>
#include <string>

namespace gputend::amd {

// For boards that do not name themselves: Radeons and virtual functions.
std::string model_name(std::uint16_t pci_device_id);

}  // namespace gputend::amd

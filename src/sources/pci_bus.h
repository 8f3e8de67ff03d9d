#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "model/identity.h"
#include "model/readings.h"

namespace gputend {

// What the kernel's PCI core knows, whichever driver is loaded.
class PciBus {
 public:
  explicit PciBus(const Path& host_root) : root_(host_root / "sys/bus/pci") {}

  Path device(PciAddress pci) const { return root_ / "devices" / pci.str(); }
  Path driver(std::string_view name) const { return root_ / "drivers" / name; }

  std::vector<PciAddress> bound_to(std::string_view driver_name) const;

  // Whether the vendor has a GPU here that is not set aside for a virtual machine. The bus
  // is searched once: a server has hundreds of devices, and a node asks this for ever of the vendor it lacks.
  bool has_gpu(Vendor vendor);

 private:
  Path root_;
  std::optional<std::vector<std::pair<Vendor, PciAddress>>> gpus_;
};

// These take a PCI device's sysfs directory.
std::optional<int> numa_node(const Directory& device);
void read_aer_counters(const Directory& device, Readings& readings);

// Whether configuration reads go unanswered. This wakes a suspended device, so ask only after an error.
bool off_the_bus(const Directory& device);

}  // namespace gputend

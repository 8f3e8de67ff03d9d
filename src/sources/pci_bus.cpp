#include "sources/pci_bus.h"

#include "base/text.h"

namespace gputend {
namespace {

std::vector<PciAddress> addresses_in(const Path& directory) {
  std::vector<PciAddress> addresses;
  for (const auto& name : list_names(directory)) {
    if (const auto pci = PciAddress::parse(name)) addresses.push_back(*pci);
  }
  return addresses;
}

}  // namespace

std::vector<PciAddress> PciBus::bound_to(std::string_view driver_name) const {
  return addresses_in(driver(driver_name));
}

bool PciBus::has_gpu(Vendor vendor) {
  if (!gpus_) {
    gpus_.emplace();
    for (const auto pci : addresses_in(root_ / "devices")) {
      const Directory files(device(pci));
      // Display controllers, and the processing accelerators that MI300 calls itself.
      const auto kind = files.text("class");
      if (!kind.starts_with("0x03") && !kind.starts_with("0x12")) continue;
      if (files.text("vendor") == "0x10de") gpus_->emplace_back(Vendor::kNvidia, pci);
      if (files.text("vendor") == "0x1002") gpus_->emplace_back(Vendor::kAmd, pci);
    }
  }
  for (const auto& [maker, pci] : *gpus_) {
    if (maker == vendor && !present(driver("vfio-pci") / pci.str())) return true;
  }
  return false;
}

std::optional<int> numa_node(const Directory& device) {
  const auto node = parse_integer<int>(device.text("numa_node"));
  return node >= 0 ? node : std::nullopt;
}

void read_aer_counters(const Directory& device, Readings& readings) {
  readings.set(Reading::kAerCorrectable, keyed_number(device.text("aer_dev_correctable"), "TOTAL_ERR_COR"));
  readings.set(Reading::kAerNonfatal, keyed_number(device.text("aer_dev_nonfatal"), "TOTAL_ERR_NONFATAL"));
  readings.set(Reading::kAerFatal, keyed_number(device.text("aer_dev_fatal"), "TOTAL_ERR_FATAL"));
}

bool off_the_bus(const Directory& device) {
  // The class code, because a virtual function's vendor id is all ones even when it is well.
  const auto config = device.read("config");
  return config && config->size() >= 12 && config->substr(8, 4) == "\xff\xff\xff\xff";
}

}  // namespace gputend

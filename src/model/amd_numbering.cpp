#include "model/amd_numbering.h"

namespace gputend {

std::vector<NumberedDevice> amd_numbering(const Snapshot& snapshot) {
  std::map<PciAddress, const GpuState*> amd;
  for (const auto& gpu : snapshot.gpus) {
    if (gpu.identity.vendor == Vendor::kAmd) amd[gpu.identity.pci] = &gpu;
  }
  std::vector<NumberedDevice> devices;
  int id = 0;
  for (const auto& [pci, gpu] : amd) {
    if (gpu->identity.partitions.empty()) devices.push_back({id++, gpu, pci.str()});
    for (const auto& partition : gpu->identity.partitions) devices.push_back({id++, gpu, partition.id});
  }
  for (const auto& gpu : snapshot.gpus) {
    if (gpu.identity.vendor != Vendor::kAmd)
      devices.push_back({amd.empty() ? gpu.index : id++, &gpu, gpu.identity.pci.str()});
  }
  return devices;
}

}  // namespace gputend

#include "kubernetes/labels.h"

#include <fmt/core.h>

namespace gputend::kubernetes {

Labels node_labels(const Snapshot& snapshot) {
  Labels labels;
  if (snapshot.origin != Origin::kHardware) labels["gputend/origin"] = name_of(snapshot.origin);
  std::map<PciAddress, const GpuState*> amd;
  for (const auto& gpu : snapshot.gpus) {
    if (gpu.health == Health::kUnhealthy)
      labels[fmt::format("gputend/gpu.{}.state", gpu.index)] = "unhealthy";
    if (gpu.identity.vendor == Vendor::kAmd) amd[gpu.identity.pci] = &gpu;
  }
  // AMD's exporter counts its own GPUs only, in PCI order, and each partition as one.
  int id = 0;
  for (const auto& [pci, gpu] : amd) {
    for (std::size_t part = 0; part < std::max<std::size_t>(1, gpu->identity.partitions.size());
         ++part, ++id) {
      if (gpu->health == Health::kUnhealthy)
        labels[fmt::format("metricsexporter.amd.com.gpu.{}.state", id)] = "unhealthy";
    }
  }
  return labels;
}

}  // namespace gputend::kubernetes

#include "kubernetes/labels.h"

#include <fmt/core.h>

#include "model/amd_numbering.h"

namespace gputend::kubernetes {

Labels node_labels(const Snapshot& snapshot) {
  Labels labels;
  if (snapshot.origin != Origin::kHardware) labels["gputend/origin"] = name_of(snapshot.origin);
  for (const auto& [id, gpu, device] : amd_numbering(snapshot)) {
    if (gpu->health != Health::kUnhealthy) continue;
    labels[fmt::format("gputend/gpu.{}.state", gpu->index)] = "unhealthy";
    if (gpu->identity.vendor == Vendor::kAmd)
      labels[fmt::format("metricsexporter.amd.com.gpu.{}.state", id)] = "unhealthy";
  }
  return labels;
}

}  // namespace gputend::kubernetes

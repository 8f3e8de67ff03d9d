#include "kubernetes/offers.h"

#include <algorithm>

#include "base/text.h"

namespace gputend::kubernetes {
namespace {

using enum DeviceListStrategy;

void tell_nvidia_runtime(Grant& grant, const std::vector<std::string>& ids,
                         const KubernetesSettings& settings) {
  constexpr const char* kVariable = "NVIDIA_VISIBLE_DEVICES";
  constexpr const char* kMountPoint = "/var/run/nvidia-container-devices";
  const auto& strategies = settings.device_list_strategy;
  if (strategies.contains(kEnvvar)) grant.environment[kVariable] = join(ids, ",");
  if (strategies.contains(kVolumeMounts)) {
    grant.environment[kVariable] = kMountPoint;
    for (const auto& id : ids)
      grant.mounts.push_back({.path = fmt::format("{}/{}", kMountPoint, id), .host_path = "/dev/null"});
  }
  // With CDI alone, the spec has the device nodes, and CUDA images must not keep their default of "all".
  const bool only_cdi = grant.environment.empty();
  if (only_cdi) grant.environment[kVariable] = "void";
  if (only_cdi || !settings.pass_device_specs) grant.device_nodes.clear();

  std::vector<std::string> names(ids.size());
  std::ranges::transform(ids, names.begin(),
                         [](const auto& id) { return fmt::format("{}={}", kCdiKind, id); });
  if (strategies.contains(kCdiCri)) grant.cdi_devices = names;
  if (strategies.contains(kCdiAnnotations))
    grant.annotations["cdi.k8s.io/nvidia-device-plugin_gputend"] = join(names, ",");
}

}  // namespace

Resource resource_of(Vendor vendor) {
  if (vendor == Vendor::kNvidia)
    return {vendor, "nvidia.com/gpu", "gputend-nvidia-gpu.sock", "nvidia-gpu.sock"};
  return {vendor, "amd.com/gpu", "gputend-amd-gpu.sock", "amd.com_gpu"};
}

std::vector<Offer> offers(const Snapshot& snapshot, Vendor vendor) {
  std::vector<Offer> all;
  for (const auto& gpu : snapshot.gpus) {
    const auto& identity = gpu.identity;
    if (identity.vendor != vendor) continue;
    const Offer whole{.id = vendor == Vendor::kNvidia ? identity.id() : identity.pci.str(),
                      .gpu = gpu.index,
                      .usable = gpu.usable(),
                      .numa = identity.numa,
                      .device_nodes = identity.device_nodes};
    if (vendor == Vendor::kNvidia || identity.partitions.empty()) {
      all.push_back(whole);
      continue;
    }
    for (const auto& partition : identity.partitions) {
      auto& offer = all.emplace_back(whole);
      offer.id = partition.id;
      offer.device_nodes.insert(offer.device_nodes.end(), partition.device_nodes.begin(),
                                partition.device_nodes.end());
      // As it is while amdgpu is still starting the GPU.
      offer.lacks_device_nodes = offer.usable && snapshot.origin == Origin::kHardware &&
                                 (identity.device_nodes.empty() || partition.device_nodes.empty());
      offer.usable = offer.usable && !offer.lacks_device_nodes;
    }
  }
  return all;
}

Result<Grant> grant(const Snapshot& snapshot, Vendor vendor, const std::vector<std::string>& ids,
                    const KubernetesSettings& settings) {
  const auto all = offers(snapshot, vendor);
  for (const auto& id : ids) {
    if (std::ranges::find(all, id, &Offer::id) == all.end()) return fail("gputend has no device \"{}\"", id);
  }
  Grant grant;
  std::vector<std::string> ordered;
  for (const auto& offer : all) {
    if (std::ranges::find(ids, offer.id) == ids.end()) continue;
    if (!offer.usable) return fail("gputend has just withdrawn GPU {} ({})", offer.gpu, offer.id);
    ordered.push_back(offer.id);
    for (const auto& node : offer.device_nodes) {
      if (std::ranges::find(grant.device_nodes, node) == grant.device_nodes.end())
        grant.device_nodes.push_back(node);
    }
  }
  if (snapshot.origin != Origin::kHardware) {
    // No runtime could find these GPUs, so none is asked to.
    grant.environment["GPUTEND_SIMULATED_DEVICES"] = join(ordered, ",");
  } else if (vendor == Vendor::kNvidia) {
    tell_nvidia_runtime(grant, ordered, settings);
  }
  return grant;
}

bool uses_cdi(const KubernetesSettings& settings) {
  return settings.device_list_strategy.contains(kCdiCri) ||
         settings.device_list_strategy.contains(kCdiAnnotations);
}

}  // namespace gputend::kubernetes

#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/result.h"
#include "model/kubernetes_settings.h"
#include "model/snapshot.h"

// What is offered to the kubelet and what a container gets, as plain values. Device ids and answers are those
// of the vendors' plugins, so that either can replace the other under running pods.
namespace gputend::kubernetes {

struct Resource {
  Vendor vendor;
  std::string name;
  std::string socket;         // ours
  std::string vendor_socket;  // the vendor's plugin's
};
Resource resource_of(Vendor vendor);

struct Offer {
  std::string id;
  int gpu = 0;
  bool usable = false;
  std::optional<int> numa;
  std::vector<HostFile> device_nodes;
  bool lacks_device_nodes = false;  // and is not usable for that reason alone

  bool operator==(const Offer&) const = default;
};

// In the order of the GPUs. An AMD GPU is offered as its partitions, an NVIDIA GPU whole.
std::vector<Offer> offers(const Snapshot& snapshot, Vendor vendor);

struct Grant {
  std::map<std::string, std::string> environment;
  std::map<std::string, std::string> annotations;
  std::vector<HostFile> device_nodes;
  std::vector<HostFile> mounts;
  std::vector<std::string> cdi_devices;
};

// Refuses an unknown id, and a GPU that was withdrawn after the kubelet chose it.
Result<Grant> grant(const Snapshot& snapshot, Vendor vendor, const std::vector<std::string>& ids,
                    const KubernetesSettings& settings);

inline constexpr const char* kCdiKind = "k8s.device-plugin.nvidia.com/gpu";
bool uses_cdi(const KubernetesSettings& settings);

}  // namespace gputend::kubernetes

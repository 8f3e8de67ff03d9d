#include "kubernetes/cdi.h"

#include "base/json.h"
#include "kubernetes/offers.h"

namespace gputend::kubernetes {

Result<> write_cdi_spec(const Path& directory, const Snapshot& snapshot) {
  const auto* const driver = snapshot.driver(Vendor::kNvidia);
  auto devices = Json::array();
  for (const auto& offer : offers(snapshot, Vendor::kNvidia)) {
    auto nodes = Json::array();
    for (const auto& node : offer.device_nodes)
      nodes.push_back({{"path", node.path}, {"hostPath", node.host_path}});
    // A device without edits would make the runtime refuse the whole file.
    if (!nodes.empty()) devices.push_back({{"name", offer.id}, {"containerEdits", {{"deviceNodes", nodes}}}});
  }
  if (driver == nullptr || devices.empty()) return {};

  auto mounts = Json::array();
  for (const auto& file : driver->info.user_space) {
    mounts.push_back({{"hostPath", file.host_path},
                      {"containerPath", file.path},
                      {"options", {"ro", "nosuid", "nodev", "bind"}}});
  }
  const auto spec = dump({{"cdiVersion", "0.5.0"},
                          {"kind", kCdiKind},
                          {"devices", devices},
                          {"containerEdits", {{"mounts", mounts}}}},
                         2);
  // The name that NVIDIA's plugin uses: a second file with the same devices would make both unusable.
  const auto file = directory / "k8s.device-plugin.nvidia.com-gpu.json";
  if (read_file(file) == spec) return {};
  return replace_file(file, spec);
}

}  // namespace gputend::kubernetes

#include "model/snapshot.h"

namespace gputend {

std::vector<Process> GpuState::unowned_processes() const {
  if (!workloads.empty() || !sample || !sample->processes) return {};
  auto processes = *sample->processes;
  std::erase_if(processes, [&](const Process& process) {
    return !process.is_work() || (under_test && (process.name == kTestProcess || process.name.empty()));
  });
  return processes;
}

std::vector<const Component*> Snapshot::components() const {
  std::vector<const Component*> all;
  all.reserve(drivers.size() + 1 + nics.size() + gpus.size());
  for (const auto& state : drivers) all.push_back(&state);
  all.push_back(&host);
  for (const auto& state : nics) all.push_back(&state);
  for (const auto& state : gpus) all.push_back(&state);
  return all;
}

const Component* Snapshot::component(const ComponentId& id) const {
  const auto all = components();
  const auto found = std::ranges::find(all, id, &Component::id);
  return found != all.end() ? *found : nullptr;
}

std::vector<const GpuState*> Snapshot::gpus_affected_by(const ComponentId& id) const {
  std::vector<const GpuState*> affected;
  for (const auto& state : gpus) {
    if (state.is_or_needs(id)) affected.push_back(&state);
  }
  return affected;
}

std::vector<Fault> Snapshot::faults_affecting(const Component& affected) const {
  auto faults = affected.faults;
  for (const auto& dependency : affected.needs) {
    if (const auto* const needed = component(dependency.on))
      faults.insert(faults.end(), needed->faults.begin(), needed->faults.end());
  }
  return faults;
}

std::map<std::string, const Workload*> Snapshot::pods() const {
  std::map<std::string, const Workload*> by_name;
  for (const auto& state : gpus) {
    for (const auto& workload : state.workloads) {
      if (!workload.pod.empty()) by_name[workload.pod_name()] = &workload;
    }
  }
  return by_name;
}

const GpuState* Snapshot::gpu(const ComponentId& id) const {
  const auto found = std::ranges::find(gpus, id, &GpuState::id);
  return found != gpus.end() ? &*found : nullptr;
}

const GpuState* Snapshot::gpu(int index) const {
  const auto found = std::ranges::find(gpus, index, &GpuState::index);
  return found != gpus.end() ? &*found : nullptr;
}

std::vector<GpuPart> Snapshot::parts_of(std::string_view device_id) const {
  std::vector<GpuPart> parts;
  if (const auto indices = after(device_id, kBundlePrefix)) {
    for (const auto text : split(*indices, '-')) {
      if (const auto index = parse_integer<int>(text); index && gpu(*index) != nullptr)
        parts.push_back({.gpu = *index});
    }
    if (!parts.empty()) return parts;
  }
  const auto id = device_id.substr(0, device_id.find(kReplicaMark));
  for (const auto& state : gpus) {
    if (state.identity.partition(id) != nullptr) return {{.gpu = state.index, .partition = std::string(id)}};
    if (id == state.identity.id() || id == state.identity.pci.str()) return {{.gpu = state.index}};
  }
  return {};
}

bool Snapshot::lacks_device_nodes(const GpuPart& part) const {
  const auto& identity = gpu(part.gpu)->identity;
  if (origin != Origin::kHardware || identity.vendor != Vendor::kAmd) return false;
  const auto* const partition = identity.partition(part.partition);
  return identity.device_nodes.empty() || partition == nullptr || partition->device_nodes.empty();
}

bool Snapshot::usable(const Offer& offer) const {
  return std::ranges::all_of(offer.parts, [&](const GpuPart& part) {
    const auto* const state = gpu(part.gpu);
    return state != nullptr && state->usable() && !lacks_device_nodes(part);
  });
}

std::size_t Snapshot::usable_devices(const Resource& resource) const {
  return static_cast<std::size_t>(
      std::ranges::count_if(resource.offers, [&](const Offer& offer) { return usable(offer); }));
}

}  // namespace gputend

#include "placement/membership.h"

#include "placement/groups.h"

namespace gputend::placement {
namespace {

bool matches(const Match& match, const GpuState& gpu) {
  const auto& is = gpu.identity;
  const auto fits = [](const std::vector<std::string>& patterns, const std::string& text) {
    return patterns.empty() ||
           std::ranges::any_of(patterns, [&](const auto& pattern) { return matches_pattern(text, pattern); });
  };
  const auto among = [](const auto& values, const auto& value) {
    return values.empty() || std::ranges::find(values, value) != values.end();
  };
  return fits(match.models, is.model) && fits(match.uuids, is.id()) && among(match.indices, gpu.index) &&
         among(match.addresses, is.pci) && among(match.vendors, is.vendor) &&
         among(match.numa_nodes, is.numa.value_or(-1)) && is.memory_total_bytes >= match.min_memory_bytes;
}

// One file may serve nodes of every vendor, and must not sell one's GPUs under another's name.
bool belongs(const PoolSettings& pool, const GpuState& gpu, const PlacementSettings& settings) {
  if (!matches(pool.match, gpu)) return false;
  if (!pool.match.vendors.empty()) return true;
  const auto vendor = gpu.identity.vendor;
  if (pool.resource.starts_with("nvidia.com/")) return vendor == Vendor::kNvidia;
  if (pool.resource.starts_with("amd.com/")) return vendor == Vendor::kAmd;
  if (std::ranges::count(settings.accelerators, pool.resource, &AcceleratorSettings::resource) > 0)
    return pool.resource == usual_resource(gpu.identity, settings);
  return vendor != Vendor::kOther || pool.match != Match{};
}

std::vector<Group> listed_groups(const Pool& pool, const std::string& name, const std::vector<GpuState>& gpus,
                                 std::vector<std::string>& conflicts) {
  std::vector<Group> groups;
  for (const auto& members : pool.settings.listed_groups) {
    Group group;
    for (const auto& member : members) {
      const auto gpu = std::ranges::find_if(
          gpus, [&](const auto& each) { return each.identity.is_called(member, each.index); });
      if (gpu != gpus.end() && pool.gpus.contains(gpu->index) && group.gpus.insert(gpu->index).second)
        continue;
      group.complete = false;
      const auto* cause = "which this node does not have";
      if (gpu != gpus.end())
        cause = group.gpus.contains(gpu->index) ? "which it already has" : "which is not in the pool";
      conflicts.push_back(fmt::format("a group of {} names GPU {}, {}", name, member, cause));
    }
    if (!group.gpus.empty()) groups.push_back(std::move(group));
  }
  return groups;
}

// Bundles cannot overlap: the largest derived ones win. GPUs in no group are left to later pools.
void keep_bundles_only(Pool& pool, const std::string& name, std::vector<std::string>& conflicts) {
  const bool derived = pool.settings.derived_groups.has_value();
  if (derived)
    std::ranges::stable_sort(pool.groups, std::greater(),
                             [](const Group& group) { return group.gpus.size(); });
  pool.gpus.clear();
  std::vector<Group> bundles;
  for (const auto& group : pool.groups) {
    const auto shared = std::ranges::find_first_of(group.gpus, pool.gpus);
    const bool overlaps = shared != group.gpus.end();
    if (overlaps && derived) continue;
    if (overlaps) conflicts.push_back(fmt::format("two bundles of {} have GPU {}", name, *shared));
    if (!overlaps && group.complete) bundles.push_back(group);
    pool.gpus.insert(group.gpus.begin(), group.gpus.end());
  }
  pool.groups = std::move(bundles);
}

}  // namespace

std::string usual_resource(const Identity& gpu, const PlacementSettings& settings) {
  if (gpu.vendor != Vendor::kOther) return std::string(default_resource(gpu.vendor));
  const auto kind = std::ranges::find(settings.accelerators, gpu.model, &AcceleratorSettings::model);
  return kind != settings.accelerators.end() ? kind->resource : "";
}

std::vector<Pool> sort_into_pools(const PlacementSettings& settings, const std::vector<GpuState>& gpus,
                                  const Topology& topology, Offering& offering) {
  std::set<int> unclaimed;
  for (const auto& gpu : gpus) {
    const bool excluded =
        std::ranges::any_of(settings.exclude, [&](const auto& m) { return matches(m, gpu); });
    (excluded ? offering.excluded : unclaimed).insert(gpu.index);
  }
  std::vector<Pool> pools;
  for (const auto& configured : settings.pools) {
    auto& pool = pools.emplace_back(Pool{.settings = configured});
    for (const auto& gpu : gpus) {
      if (unclaimed.contains(gpu.index) && belongs(configured, gpu, settings)) pool.gpus.insert(gpu.index);
    }
    if (pool.gpus.empty()) continue;  // It is meant for other nodes.
    const auto name = fmt::format("pool {}", pools.size());
    pool.groups = configured.derived_groups ? derive_groups(topology, pool.gpus, *configured.derived_groups)
                                            : listed_groups(pool, name, gpus, offering.conflicts);
    if (configured.rule == PoolRule::kBundle) keep_bundles_only(pool, name, offering.conflicts);
    for (const int gpu : pool.gpus) unclaimed.erase(gpu);
  }
  pools.push_back({.gpus = std::move(unclaimed)});
  return pools;
}

}  // namespace gputend::placement

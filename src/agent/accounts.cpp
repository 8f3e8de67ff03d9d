#include "agent/accounts.h"

namespace gputend {
namespace {

// A display server or a monitor keeps an idle GPU a little above zero.
constexpr double kIdleUpTo = 0.01;

double seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

struct Slice {
  std::string partition;
  double size = 1;  // of the GPU
  std::optional<double> busy;
};

std::optional<double> activity(const Sample& sample, const Identity& gpu, std::size_t partition) {
  if (gpu.vendor == Vendor::kNvidia) {
    const auto* const own = sample.of_partition(gpu.partitions[partition].id);
    return own != nullptr ? (*own)[Reading::kEngineActive] : std::nullopt;
  }
  double total = 0;
  int dies = 0;
  for (const auto& detail : sample.amd_details) {
    if (detail.kind != AmdDetail::Kind::kDieBusy || detail.partition != partition) continue;
    total += detail.value / 100;
    ++dies;
  }
  return dies > 0 ? std::optional(total / dies) : std::nullopt;
}

// Partitions count by their compute units, so that those of one GPU add up to one.
std::vector<Slice> slices_of(const GpuState& gpu) {
  const auto& partitions = gpu.identity.partitions;
  if (partitions.empty() || (gpu.identity.vendor == Vendor::kAmd && partitions.size() == 1))
    return {{.busy = gpu.sample ? gpu.sample->readings[Reading::kUtilization] : std::nullopt}};
  double units = 0;
  for (const auto& partition : partitions) units += std::max(1, partition.compute_units.value_or(1));
  std::vector<Slice> slices;
  for (std::size_t i = 0; i < partitions.size(); ++i) {
    slices.push_back({partitions[i].id, std::max(1, partitions[i].compute_units.value_or(1)) / units,
                      gpu.sample ? activity(*gpu.sample, gpu.identity, i) : std::nullopt});
  }
  return slices;
}

}  // namespace

void Accounts::charge(Snapshot& snapshot) {
  const double elapsed = seconds(snapshot.taken - std::exchange(last_, snapshot.taken));
  auto earlier = std::exchange(gpus_, {});
  for (auto& gpu : snapshot.gpus) {
    if (gpu.workloads.empty()) continue;
    auto& [before, idle_since] = earlier[gpu.index];
    for (const auto& workload : gpu.workloads) {
      const auto found = before.find(workload.key());
      gpu.usage[workload.key()] = found != before.end() ? found->second : Usage{};
    }
    std::optional<double> busiest;
    for (const auto& slice : slices_of(gpu)) {
      std::set<std::string> holders;
      for (const auto& workload : gpu.workloads) {
        if (workload.holds({gpu.index, slice.partition})) holders.insert(workload.key());
      }
      for (const auto& holder : holders) {
        auto& usage = gpu.usage[holder];
        const double share =
            before.contains(holder) ? elapsed * slice.size / static_cast<double>(holders.size()) : 0;
        usage.held += share;
        if (slice.busy) usage.busy = usage.busy.value_or(0) + (share * *slice.busy);
        busiest = std::max(busiest, slice.busy);
      }
    }
    const bool same_holders =
        std::ranges::any_of(gpu.usage, [&](const auto& entry) { return before.contains(entry.first); });
    if (!idle_since || !same_holders || !busiest || *busiest > kIdleUpTo) idle_since = snapshot.taken;
    if (busiest) gpu.idle_seconds = seconds(snapshot.taken - *idle_since);
    gpus_[gpu.index] = {gpu.usage, idle_since};
  }
}

}  // namespace gputend

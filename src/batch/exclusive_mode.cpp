#include "batch/exclusive_mode.h"

#include "batch/visible_devices.h"

namespace gputend::batch {
namespace {

using namespace std::chrono_literals;

constexpr const char* kProblem = "compute_mode";

// Partitions and replicas are there to be shared.
bool is_for_one(const Snapshot& snapshot, const Share& share) {
  const auto* const gpu = gpu_of(snapshot, share);
  return snapshot.origin == Origin::kHardware && gpu != nullptr && gpu->identity.vendor == Vendor::kNvidia &&
         gpu->identity.partitions.empty() && !contains(share.device.id, kReplicaMark);
}

}  // namespace

ExclusiveMode::ExclusiveMode(AgentApi& agent, Command command, Remember remember, bool enabled)
    : agent_(agent), command_(std::move(command)), remember_(std::move(remember)), enabled_(enabled) {
  worker_.start([this](const std::stop_token& stop) { return step(stop); });
}

void ExclusiveMode::enable(bool enabled) {
  const std::scoped_lock lock(mutex_);
  enabled_ = enabled;
  wake();
}

bool ExclusiveMode::is_ready(const Snapshot& snapshot, const Claim& claim) const {
  const std::scoped_lock lock(mutex_);
  return !enabled_ || std::ranges::all_of(claim.shares, [&](const Share& share) {
    return !is_for_one(snapshot, share) || dealt_with_.contains(share.gpu);
  });
}

Result<std::string> ExclusiveMode::ask_driver(const GpuState& gpu, const std::string& mode,
                                              const std::stop_token& stop) const {
  auto words = command_;
  words.push_back(gpu.identity.pci.str());
  if (!mode.empty()) words.push_back(mode);
  return Tool{.program = "/proc/self/exe"}.run(words, stop);
}

Result<> ExclusiveMode::impose(const Snapshot& snapshot, const GpuState& gpu, const std::stop_token& stop) {
  if (!snapshot.ledger->compute_modes.contains(gpu.identity.id())) {
    const auto mode = ask_driver(gpu, "", stop);
    GPUTEND_TRY(mode);
    remember_(gpu.identity.id(), parse_integer<int>(*mode));
  }
  GPUTEND_TRY(ask_driver(gpu, "exclusive", stop));
  return {};
}

Duration ExclusiveMode::step(const std::stop_token& stop) {
  // The snapshot is taken under the lock, so that no GPU counts as ready while its mode is being restored.
  std::unique_lock lock(mutex_);
  const auto snapshot = agent_.snapshot();
  if (!snapshot->settled()) return 100ms;
  std::set<std::string> wanted;
  for (const auto& claim : snapshot->ledger->claims) {
    for (const auto& share : claim.shares) {
      if (enabled_ && is_for_one(*snapshot, share)) wanted.insert(share.gpu);
    }
  }
  std::erase_if(dealt_with_, [&](const auto& uuid) { return !wanted.contains(uuid); });
  const auto done = dealt_with_;
  lock.unlock();

  std::optional<std::vector<std::string>> troubles;  // set if the driver was asked at all
  const auto note = [&](const GpuState& gpu, const char* verb, const auto& outcome) {
    if (!troubles) troubles.emplace();
    if (!outcome)
      troubles->push_back(
          fmt::format("cannot {} the compute mode of GPU {}: {}", verb, gpu.index, outcome.error().message));
    return outcome.has_value();
  };
  const auto& earlier = snapshot->ledger->compute_modes;
  for (const auto& gpu : snapshot->gpus) {
    const auto uuid = gpu.identity.id();
    if (wanted.contains(uuid) && !done.contains(uuid)) {
      note(gpu, "set", impose(*snapshot, gpu, stop));
      const std::scoped_lock noting(mutex_);
      dealt_with_.insert(uuid);
    } else if (!wanted.contains(uuid) && earlier.contains(uuid) && gpu.sample) {
      if (note(gpu, "restore", ask_driver(gpu, std::to_string(earlier.at(uuid)), stop)))
        remember_(uuid, std::nullopt);
    }
  }
  if (troubles && !stop.stop_requested()) agent_.report_problem(kProblem, join(*troubles, "; "));
  return earlier.empty() ? Duration(24h) : 10s;
}

}  // namespace gputend::batch

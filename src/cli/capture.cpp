#include "cli/capture.h"

#include <cerrno>
#include <fstream>

#include "base/say.h"
#include "cli/ask.h"
#include "cli/commands.h"
#include "cli/wiring.h"
#include "control/summary.h"
#include "health/judge.h"
#include "health/xids.h"
#include "sources/captured/capture_format.h"
#include "sources/captured/capture_source.h"
#include "sources/captured/raw_files.h"
#include "sources/captured/take_capture.h"

namespace gputend::cli {
namespace {

constexpr auto kTimeForRawFiles = std::chrono::seconds(5);

// A snapshot has the operator's severities. With the rules' own, a replay can be judged by other settings.
void restore_severities(std::vector<Fault>& faults, const HealthRecord& stored, const HealthPolicy& policy) {
  for (auto& fault : faults) {
    for (const auto& own : stored.faults) {
      // The record can be of another moment.
      if (own.same_as(fault) && severity_of(own, policy) == fault.severity) fault.severity = own.severity;
    }
  }
}

}  // namespace

std::shared_ptr<const Snapshot> with_captured_counters(std::shared_ptr<const Snapshot> snapshot,
                                                       const Capture* capture) {
  if (capture == nullptr) return snapshot;
  auto counted = std::make_shared<Snapshot>(*snapshot);
  for (auto& gpu : counted->gpus) {
    const auto then = std::ranges::find(capture->gpus, gpu.index, &Capture::Gpu::index);
    if (then == capture->gpus.end()) continue;
    for (const auto& [code, count] : then->xid_counts) gpu.xid_counts[code] += count;
    if (gpu.last_xid != 0 || then->last_xid == 0) continue;
    gpu.last_xid = then->last_xid;
    gpu.last_xid_meaning = classify_xid({.code = gpu.last_xid}).meaning;
  }
  for (const auto& then : capture->drivers) {
    const auto driver = std::ranges::find(counted->drivers, then.vendor, &DriverState::vendor);
    if (driver != counted->drivers.end()) driver->crashes += then.crashes;
  }
  return counted;
}

std::string capture_page(const AgentApi& agent, const NodeOptions& options, const Path& state_file) {
  const auto* const replayed = replayed_capture(options);
  auto snapshot = *with_captured_counters(agent.snapshot(), replayed);
  const auto now = wall_now();
  // The agent stores its record before it publishes a snapshot.
  auto state = state_file.empty() ? StoredState{} : Store::read_only(state_file).value_or(StoredState{});
  if (replayed != nullptr) state = state_of(*replayed, "", now);
  const auto config = config_in_force();
  const auto summary = summarise(snapshot).line;
  for (auto& gpu : snapshot.gpus)
    restore_severities(gpu.faults, state.node.health[gpu.identity.id()], config.health);
  for (auto& driver : snapshot.drivers)
    restore_severities(driver.faults, state.node.drivers[driver.vendor], config.health);

  auto capture = take_capture(snapshot, state.node, {config.health, config.placement}, summary, now);
  if (replayed != nullptr) capture.files = replayed->files;
  return write_capture(std::move(capture));
}

Result<int> capture(const NodeOptions& node, const std::string& output) {
  const auto page = Asker(node).page_despite_the_agent(kCapturePath, "{}");
  GPUTEND_TRY(page);
  auto taken = parse_capture(*page);
  if (!taken) return fail("cannot read the agent's answer: {}", taken.error().message);
  if (taken->origin == Origin::kHardware)
    taken->files = read_raw_files(node.host_path(), *taken, Clock::now() + kTimeForRawFiles);
  const auto text = write_capture(*taken);
  if (output == "-") return print(text);
  // In place, since it may be a pipe or a device.
  if (!(std::ofstream(output) << text << std::flush)) return fail_system(errno, "cannot write {}", output);
  say(fmt::format("wrote {} ({})", output, taken->summary));
  return 0;
}

}  // namespace gputend::cli

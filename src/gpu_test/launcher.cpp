#include "gpu_test/launcher.h"

#include <cmath>

#include "base/environment.h"
#include "base/run_child.h"
#include "gpu_test/child.h"
#include "placement/visible_devices.h"

namespace gputend::gpu_test {
namespace {

constexpr const char* kPeerCheck = "copy-peers";

std::string why_cut_short(const ChildResult& child, const Launcher& launcher, Duration allowed,
                          const std::stop_token& stop) {
  if (!child.ending)
    return stop.stop_requested() ? "it was stopped" : "no result within " + format_duration(allowed);
  if (contains(child.ending->description, "SIGALRM"))
    return "the GPU did not answer for " + format_duration(launcher.patience);
  const auto said = printable(trim(child.errors).substr(0, 200));
  return "the test " + child.ending->description + (said.empty() ? "" : ": " + said);
}

// If the child has not ended by itself, the check that it was in is `unknown`.
std::vector<Check> run_test_child(const Launcher& launcher, const Snapshot& snapshot, const Holds& devices,
                                  const std::vector<std::string>& options, Duration duration,
                                  const std::stop_token& stop) {
  const auto& identity = snapshot.gpu(devices.front().target)->identity;
  auto words = launcher.command;
  words.insert(words.end(), options.begin(), options.end());
  words.insert(words.end(), {"--vendor", std::string(name_of(identity.vendor)), "--duration",
                             format_duration(duration), "--patience", format_duration(launcher.patience)});
  if (!identity.architecture.empty()) words.insert(words.end(), {"--target", identity.architecture});
  for (const auto& device : devices)
    words.insert(words.end(), {"--pci", snapshot.gpu(device.target)->identity.pci.str()});
  const auto allowed = launcher.limit.value_or(duration + (3 * launcher.patience));
  const auto child = run_child({.program = "/proc/self/exe",
                                .arguments = words,
                                .variables = environment_with(placement::visible_devices(snapshot, devices))},
                               Clock::now() + allowed, stop);
  if (!child) return {{.name = "start", .detail = child.error().message}};

  std::vector<Check> checks;
  std::string last = "start";
  const auto output = child->output.value_or("");
  for (std::string_view lines = output; !lines.empty();) {
    const auto check = decode_check(take_line(lines));
    if (check) last = check->name;
    if (check && check->outcome != Verdict::kSkipped) checks.push_back(*check);
  }
  if (checks.empty() || !child->ending || !child->ending->success)
    checks.push_back({.name = last, .detail = why_cut_short(*child, launcher, allowed, stop)});
  return checks;
}

}  // namespace

std::vector<Check> Launcher::test_gpu(const Snapshot& snapshot, const GpuState& gpu, TestLevel level,
                                      Duration duration, const std::stop_token& stop) const {
  const auto& identity = gpu.identity;
  if (identity.partition_mode == "mig" && identity.partitions.empty())
    return {{.name = "start", .detail = "it is in MIG mode, and has no MIG device"}};
  std::vector<std::string> options = {"--level", std::string(name_of(level))};
  if (shares_gpu) options.emplace_back("--shares-gpu");
  if (!link_lock.empty()) options.insert(options.end(), {"--link-lock", link_lock});
  if (const auto near = snapshot.topology->gpus.find(gpu.index);
      near != snapshot.topology->gpus.end() && !near->second.cpus.empty())
    options.insert(options.end(), {"--cpus", format_cpu_list(near->second.cpus)});
  if (!identity.is_partitioned())
    return run_test_child(*this, snapshot, {{.target = gpu.id}}, options, duration, stop);

  std::vector<Check> checks;
  for (const auto& partition : identity.partitions) {
    for (auto& check : run_test_child(*this, snapshot, {{.target = gpu.id, .partition = partition.id}},
                                      options, duration / std::ssize(identity.partitions), stop)) {
      // A partition's rate says nothing beside that of a whole GPU.
      checks.push_back({check.name, check.outcome, partition.id + ": " + check.detail, check.symptom});
    }
    if (stop.stop_requested()) break;
  }
  return checks;
}

std::map<int, Check> Launcher::test_peers(const Snapshot& snapshot, const std::vector<const GpuState*>& gpus,
                                          const std::stop_token& stop) const {
  Holds devices;
  devices.reserve(gpus.size());
  for (const auto* gpu : gpus) devices.push_back({.target = gpu->id});
  std::vector<PeerCopy> copies;
  std::string trouble;
  for (auto& check : run_test_child(*this, snapshot, devices, {}, {}, stop)) {
    std::string_view name = check.name;
    const auto from = parse_integer<std::size_t>(take(name, ">"));
    const auto to = parse_integer<std::size_t>(name);
    if (check.outcome == Verdict::kUnknown) trouble = check.detail;
    if (!from || !to) continue;
    const int a = gpus.at(*from)->index;
    const int b = gpus.at(*to)->index;
    copies.push_back({a, b, snapshot.topology->between(a, b).links, std::move(check)});
  }
  auto checks = judge_peer_copies(copies);
  // The child may have ended before it came to some pairs.
  for (const auto* gpu : gpus) {
    if (!trouble.empty() && checks[gpu->index].outcome != Verdict::kFail)
      checks[gpu->index] = {.name = kPeerCheck, .detail = trouble};
  }
  return checks;
}

// Wrong data is the fault of a GPU that has no good peer. Where both ends have one, or neither has, it may be
// either end or the link, so both fail. Likewise a GPU's rate is that of its slowest link, apart from those
// to peers that are slow with everyone.
std::map<int, Check> judge_peer_copies(const std::vector<PeerCopy>& copies) {
  constexpr double kSlowPeer = 0.8;
  std::set<std::pair<int, int>> bad_pairs;
  for (const auto& copy : copies) {
    if (copy.check.outcome == Verdict::kFail) bad_pairs.insert(std::minmax(copy.from, copy.to));
  }
  // The rate is for one link, so that it does not depend on which peers were tested.
  const auto rate_of = [](const PeerCopy& copy) {
    return copy.check.rate && copy.links > 0 ? std::optional(*copy.check.rate / copy.links) : std::nullopt;
  };
  std::map<int, double> best;  // of the GPUs that have a good peer
  for (const auto& copy : copies) {
    if (bad_pairs.contains(std::minmax(copy.from, copy.to))) continue;
    for (const int gpu : {copy.from, copy.to}) best[gpu] = std::max(best[gpu], rate_of(copy).value_or(0));
  }
  const auto is_the_peers_doing = [&](const PeerCopy& copy, int gpu, int peer) {
    if (!best.contains(gpu)) return false;
    return !best.contains(peer) ||
           (copy.check.outcome == Verdict::kPass && best.at(peer) < kSlowPeer * best.at(gpu));
  };
  const auto badness = [](const Check& check) {
    return std::pair(check.outcome, -check.rate.value_or(HUGE_VAL));
  };
  std::map<int, Check> checks;
  for (const auto& copy : copies) {
    Check check{kPeerCheck, copy.check.outcome,
                fmt::format("from GPU {} to GPU {}: {}", copy.from, copy.to, copy.check.detail),
                copy.check.symptom, rate_of(copy)};
    if (best.empty() && bad_pairs.size() > 1)
      check = {.name = kPeerCheck,
               .detail = "every pair's copies were wrong, which points to the machine and not to a GPU"};
    for (const auto& [gpu, peer] : {std::pair(copy.from, copy.to), std::pair(copy.to, copy.from)}) {
      if (is_the_peers_doing(copy, gpu, peer)) continue;
      auto& worst = checks.try_emplace(gpu, check).first->second;
      if (badness(check) > badness(worst)) worst = check;
    }
  }
  return checks;
}

}  // namespace gputend::gpu_test

#include "sources/nvidia/processes.h"

#include <algorithm>
#include <chrono>
#include <climits>
#include <map>

#include "base/process.h"

namespace gputend::nvml {
namespace {

// The driver samples a process about once a second, and only while it runs something.
constexpr auto kUtilizationWindow = std::chrono::seconds(3);

// A list can grow between the call that sizes it and the next.
template <class Item, class Call>
std::optional<std::vector<Item>> list(const Call& call) {
  std::vector<Item> items(16);
  for (int attempt = 0; attempt < 4; ++attempt) {
    auto count = static_cast<unsigned>(items.size());
    const auto status = call(&count, items.data());
    if (status == kSuccess || status == kErrorNotFound) {
      items.resize(status == kSuccess ? std::min<std::size_t>(count, items.size()) : 0);
      return items;
    }
    if (status != kErrorInsufficientSize) break;
    items.resize(2 * std::max<std::size_t>(count, items.size()));
  }
  return std::nullopt;
}

void add_utilization(const Api& api, GpuCalls& gpu, std::map<int, Process>& processes) {
  const auto since =
      std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now() - kUtilizationWindow);
  auto samples = list<ProcessSample>([&](unsigned* count, ProcessSample* items) {
    return gpu.call(api.DeviceGetProcessUtilization, items, count,
                    static_cast<Wide>(since.time_since_epoch().count()));
  });
  if (!samples) return;
  for (auto& [pid, process] : processes) process.utilization = 0;
  std::ranges::sort(*samples, {}, &ProcessSample::timeStamp);
  for (const auto& sample : *samples) {
    if (const auto found = processes.find(static_cast<int>(sample.pid));
        found != processes.end() && sample.smUtil <= 100)
      found->second.utilization = sample.smUtil / 100.0;
  }
}

}  // namespace

std::optional<std::vector<Process>> read_processes(const Api& api, GpuCalls& gpu, const Path& host_root) {
  std::map<int, Process> found;
  for (const bool drawing : {false, true}) {
    const auto& function =
        drawing ? api.DeviceGetGraphicsRunningProcesses_v3 : api.DeviceGetComputeRunningProcesses_v3;
    const auto running = list<ProcessInfo>(
        [&](unsigned* count, ProcessInfo* items) { return gpu.call(function, count, items); });
    if (!running && !drawing) return std::nullopt;
    // A process that both computes and draws is in both lists, with the same memory.
    for (const auto& info : running.value_or(std::vector<ProcessInfo>())) {
      if (found.size() >= kMostProcesses) break;
      Process process{.pid = static_cast<int>(info.pid), .only_draws = drawing};
      if (info.usedGpuMemory != ULLONG_MAX) process.memory_bytes = info.usedGpuMemory;
      found.try_emplace(process.pid, process);
    }
  }
  std::vector<Process> processes;
  if (found.empty()) return processes;
  add_utilization(api, gpu, found);
  const Directory proc(host_root / "proc");
  for (auto& [pid, process] : found) {
    process.name = process_name(proc, pid);
    processes.push_back(std::move(process));
  }
  return processes;
}

}  // namespace gputend::nvml

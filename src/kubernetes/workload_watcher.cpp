#include "kubernetes/workload_watcher.h"

#include "kubernetes/kubelet.h"

namespace gputend::kubernetes {

using namespace std::chrono_literals;

constexpr auto kLongestSilence = 30s;

WorkloadWatcher::WorkloadWatcher(AgentApi& agent, Path pod_resources_socket)
    : agent_(agent), socket_(std::move(pod_resources_socket)) {
  subscription_ = agent_.on_change([this] { worker_.wake(); });
  worker_.start([this](const std::stop_token&) { return step(); });
}

Duration WorkloadWatcher::step() {
  // Every client on the node shares the kubelet's limit of 100 calls a second.
  if (Clock::now() < next_call_) return time_until(next_call_);
  next_call_ = Clock::now() + 250ms;
  auto workloads = list_workloads(socket_, *agent_.snapshot());
  failures_ = workloads ? 0 : std::min(failures_ + 1, 3);
  if (failures_ == 0 || failures_ == 3)
    agent_.report_problem("workloads", workloads ? "" : workloads.error().message);
  if (workloads) answered_ = Clock::now();
  if (!workloads && Clock::now() - answered_ < kLongestSilence) return failures_ < 3 ? 2s : 10s;
  if (!workloads) workloads = Workloads{};
  if (last_ != *workloads) agent_.set_workloads(*workloads);
  last_ = std::move(*workloads);
  return 10s;
}

}  // namespace gputend::kubernetes

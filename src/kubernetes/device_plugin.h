#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "agent/agent_api.h"
#include "base/worker.h"
#include "kubernetes/handover.h"
#include "model/kubernetes_settings.h"

namespace gputend::kubernetes {

class Registration;

// Offers every resource of the snapshot to the kubelet, from the time that its GPUs have answered.
class DevicePlugin {
 public:
  DevicePlugin(AgentApi& agent, KubernetesSettings settings);
  ~DevicePlugin();

 private:
  Duration step();
  Result<> read_books(const Snapshot& snapshot);
  void offer(const Snapshot& snapshot, const Resource& resource);
  void retire(const Snapshot& snapshot);
  void report(const std::string& part, const std::string& message);

  AgentApi& agent_;
  KubernetesSettings settings_;
  Handover handover_;
  int failed_lists_ = 0;
  std::map<std::string, std::unique_ptr<Registration>> registrations_;
  std::set<std::string> problems_;
  std::set<std::string> warned_of_require_;
  std::atomic<bool> changed_ = true;
  Worker worker_;
  AgentApi::Subscription subscription_;
};

}  // namespace gputend::kubernetes

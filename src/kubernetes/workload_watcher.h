#pragma once

#include "agent/agent_api.h"
#include "base/files.h"
#include "base/worker.h"

namespace gputend::kubernetes {

// Tells the agent who holds which GPU. The kubelet has no watch, so it is asked now and then, and whenever a
// verdict changes. Its last answer outlasts a restart of the kubelet, and no long silence.
class WorkloadWatcher {
 public:
  WorkloadWatcher(AgentApi& agent, Path pod_resources_socket);

 private:
  Duration step();

  AgentApi& agent_;
  Path socket_;
  std::optional<Workloads> last_;
  int failures_ = 0;
  Instant next_call_;
  Instant answered_;
  Worker worker_;
  AgentApi::Subscription subscription_;
};

}  // namespace gputend::kubernetes

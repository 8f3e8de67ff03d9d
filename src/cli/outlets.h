#pragma once

#include <optional>

#include "actions/actor.h"
#include "amd_health/health_sockets.h"
#include "cli/options.h"
#include "config/config.h"
#include "kubernetes/device_plugin.h"
#include "kubernetes/node_writer.h"
#include "kubernetes/workload_watcher.h"

namespace gputend::cli {

using kubernetes::NodeAccess;

// The outlets of `serve` that have threads of their own. Used by one thread at a time.
class Outlets {
 public:
  Outlets(AgentApi& agent, const NodeOptions& options, std::optional<NodeAccess> access,
          const Config& config);

  // Restarts only what the change concerns.
  void configure(const Config& config);

 private:
  AgentApi& agent_;
  const NodeOptions& options_;
  std::optional<NodeAccess> access_;
  std::optional<Config> config_;

  std::optional<kubernetes::DevicePlugin> plugin_;
  std::optional<kubernetes::WorkloadWatcher> workloads_;
  std::optional<kubernetes::NodeWriter> node_writer_;
  std::optional<amd_health::HealthSockets> health_sockets_;
  std::optional<actions::Actor> actor_;
};

}  // namespace gputend::cli

#pragma once

#include <memory>
#include <optional>
#include <string>

#include "agent/agent_api.h"
#include "base/files.h"
#include "base/worker.h"

namespace gputend::amd_health {

inline Path socket_beside(const Path& control_socket) { return control_socket.string() + ".grpc"; }

// Serves metricssvc.MetricsService beside the control socket, for `metricsclient`, and where AMD's device
// plugin looks for it, unless AMD's exporter is there. The service can inject, so only our own user may
// connect.
class HealthSockets {
 public:
  // See Config::amd_health_socket.
  HealthSockets(AgentApi& agent, const Path& control_socket, std::optional<std::string> amd_socket);
  ~HealthSockets();

 private:
  struct Endpoint;
  Result<> keep_serving(std::unique_ptr<Endpoint>& endpoint, const Path& socket);
  Duration step();

  AgentApi& agent_;
  std::optional<std::string> amd_socket_;
  std::unique_ptr<Endpoint> ours_;
  std::unique_ptr<Endpoint> amds_;
  Worker worker_;
  AgentApi::Subscription subscription_;
};

}  // namespace gputend::amd_health

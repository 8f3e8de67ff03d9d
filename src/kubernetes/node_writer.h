#pragma once

#include <optional>
#include <string>

#include "agent/agent_api.h"
#include "base/files.h"
#include "base/worker.h"
#include "kubernetes/labels.h"

namespace gputend::kubernetes {

class ApiClient;

// Keeps our part of the Node object true, on a thread of its own, writing only when something differs.
class NodeWriter {
 public:
  NodeWriter(AgentApi& agent, const std::string& node_name, const Path& kubeconfig);
  ~NodeWriter();

 private:
  Duration step();
  Result<> write(const Labels& wanted);

  AgentApi& agent_;
  std::string node_path_;
  std::unique_ptr<ApiClient> api_;
  std::optional<Labels> written_;
  Instant next_check_;
  Instant next_attempt_;
  Worker worker_;
  AgentApi::Subscription subscription_;
};

}  // namespace gputend::kubernetes

#pragma once

#include <string>
#include <vector>

#include "kubernetes/credentials.h"

namespace gputend::kubernetes {

struct AgentPod {
  std::string name;  // as namespace/name
  std::string node;
  std::string ip;          // empty until it has started
  std::string proxy_path;  // under which the API server passes requests on to its port
};

// The pods of the Helm chart's agents, in one namespace or, without one, in all.
Result<std::vector<AgentPod>> find_agent_pods(const Credentials& credentials,
                                              const std::string& pod_namespace);

}  // namespace gputend::kubernetes

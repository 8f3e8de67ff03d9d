#pragma once

#include "kubernetes/credentials.h"

namespace gputend::kubernetes {

// A program that a kubeconfig names to get its credentials, as on EKS and GKE.
struct ExecPlugin {
  std::string api_version;
  std::vector<std::string> variables;  // NAME=value
  std::vector<std::string> command;

  bool operator==(const ExecPlugin&) const = default;
};

// Runs the program without a terminal, and adds its token or certificate. An answer is reused for some
// seconds. Threads may call this at the same time.
Result<> add_exec_credentials(const ExecPlugin& plugin, Credentials& credentials);

}  // namespace gputend::kubernetes

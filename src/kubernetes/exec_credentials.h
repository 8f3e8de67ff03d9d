#pragma once

#include "kubernetes/credentials.h"

namespace gputend::kubernetes {

// A program that a kubeconfig names to get its credentials, as on EKS and GKE.
struct ExecPlugin {
  std::string api_version;
  std::map<std::string, std::string> variables;
  std::vector<std::string> command;
};

// Runs the program without a terminal, and adds its token or certificate.
Result<> add_exec_credentials(const ExecPlugin& plugin, Credentials& credentials);

}  // namespace gputend::kubernetes

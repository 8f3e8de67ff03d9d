#pragma once

#include <string>

#include "base/files.h"

namespace gputend::kubernetes {

// Which Node is ours, and how to reach it.
struct NodeAccess {
  std::string name;
  Path kubeconfig;  // empty in a pod

  std::string path() const { return "/api/v1/nodes/" + name; }
};

}  // namespace gputend::kubernetes

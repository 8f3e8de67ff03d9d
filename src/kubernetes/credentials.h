#pragma once

#include <string>

#include "base/files.h"
#include "http/client.h"

namespace gputend::kubernetes {

struct Credentials {
  http::TlsServer server;
  std::string path_prefix;  // of an API server behind a proxy
  std::string token;
};

// From the kubeconfig's current context or, without one, the pod's service account.
// Tokens and certificates are rotated on disk, so read them anew for each request.
// The agent runs no `exec` plugin, since it must work while the site's login service is down.
Result<Credentials> read_credentials(const Path& kubeconfig, bool run_plugin = false);

}  // namespace gputend::kubernetes

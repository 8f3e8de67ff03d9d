#pragma once

#include <string>

#include "base/files.h"
#include "model/kubernetes_settings.h"
#include "model/policy.h"

namespace gputend {

struct Config {
  Duration interval = std::chrono::seconds(1);
  HealthPolicy health;
  KubernetesSettings kubernetes;
};

// Errors begin with "FILE:LINE:". Keys and named values may be in any letter case.
Result<Config> parse_config(const std::string& text, const std::string& file_name);
Result<Config> load_config(const Path& file);

}  // namespace gputend

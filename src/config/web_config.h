#pragma once

#include "base/files.h"
#include "http/web_config.h"

namespace gputend {

// Reads Prometheus's web-config file, and the certificates and keys that it names.
// https://github.com/prometheus/exporter-toolkit/blob/master/docs/web-configuration.md
Result<http::WebConfig> load_web_config(const Path& file);

}  // namespace gputend

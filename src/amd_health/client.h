#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace gputend::amd_health {

struct GpuHealth {
  std::string id;
  std::string uuid;
  std::string health;
  std::vector<std::string> workloads;
  std::string device;
};

struct Injection {
  std::string id;
  std::vector<std::string> fields;
  std::vector<std::uint32_t> counts;
};

Result<std::vector<GpuHealth>> list(const Path& socket);
Result<> inject(const Path& socket, const Injection& injection);

}  // namespace gputend::amd_health

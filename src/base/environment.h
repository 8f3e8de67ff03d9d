#pragma once

#include <cstdlib>
#include <string>

namespace gputend {

// An empty variable counts as unset. Safe from any thread, because gputend never changes its environment.
inline std::string environment(const char* name, const std::string& otherwise = "") {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr && *value != '\0' ? value : otherwise;
}

}  // namespace gputend

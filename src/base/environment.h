#pragma once

#include <cstdlib>
#include <map>
#include <string>
#include <vector>

namespace gputend {

// An empty variable counts as unset. Safe from any thread, because gputend never changes its environment.
inline std::string environment(const char* name, const std::string& otherwise = "") {
  const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr && *value != '\0' ? value : otherwise;
}

using Variables = std::map<std::string, std::string>;

Variables own_variables();
// Takes NAME=value, unless the name is already there.
void add_assignment(Variables& variables, std::string_view text);
// Returns each variable as NAME=value.
std::vector<std::string> assignments(const Variables& variables);
// Our own environment with these variables added or replaced, for ChildCommand::variables.
std::vector<std::string> environment_with(Variables variables);

}  // namespace gputend

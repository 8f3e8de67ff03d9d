#include "base/environment.h"

#include <fmt/core.h>
#include <unistd.h>

namespace gputend {

Variables own_variables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) add_assignment(variables, *entry);
  return variables;
}

void add_assignment(Variables& variables, std::string_view text) {
  if (const auto sign = text.find('='); sign != std::string_view::npos)
    variables.emplace(text.substr(0, sign), text.substr(sign + 1));
}

std::vector<std::string> assignments(const Variables& variables) {
  std::vector<std::string> lines;
  for (const auto& [name, value] : variables) lines.push_back(fmt::format("{}={}", name, value));
  return lines;
}

std::vector<std::string> environment_with(Variables variables) {
  variables.merge(own_variables());
  return assignments(variables);
}

}  // namespace gputend

#pragma once

#include <string>

#include "cli/options.h"

namespace gputend::cli {

// A page from the running agent or, without one, from a short-lived agent in this process.
Result<std::string> ask(const NodeOptions& options, const std::string& path);

// Sends a command to the running agent and prints its answer. `what` names it in errors.
Result<int> tell(const NodeOptions& options, const std::string& what, const std::string& command);

// Writes to stdout and gives exit status 0.
Result<int> print(const std::string& text);

}  // namespace gputend::cli

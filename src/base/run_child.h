#pragma once

#include <stop_token>

#include "base/process.h"
#include "base/time.h"

namespace gputend {

struct ChildCommand {
  std::string program;
  std::vector<std::string> arguments;                 // the first is the program's name for itself
  std::optional<std::vector<std::string>> variables;  // NAME=value, instead of our environment
  std::optional<std::string> input;                   // without it, standard input is /dev/null
  bool capture = true;                                // if false, both output streams go to our stderr
  int lock = -1;                                      // a descriptor that the child keeps open too
};

struct ChildResult {
  std::optional<ChildProcess::Ending> ending;  // empty if we killed the child
  Result<std::string> output;                  // captured output over 16 MiB is an error
  std::string errors;
};

// Runs a program without a shell and waits for it. At the deadline, or on a stop, this kills the child's
// process group and waits up to a second more. A child that is stuck in the kernel is left behind. An error
// means that the child did not start. Threads may call this at the same time.
Result<ChildResult> run_child(const ChildCommand& command, Instant deadline,
                              const std::stop_token& stop = {});

}  // namespace gputend

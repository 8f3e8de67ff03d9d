#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/files.h"
#include "base/time.h"

// These functions run a scheduler's commands. No shell is involved, so every argument stays one word.
namespace gputend::batch {

// Returns the environment with which the process was started.
Result<Variables> variables_of(int pid);

struct Tool {
  std::string program;
  std::optional<Variables> variables;  // instead of our environment
  Duration timeout = std::chrono::seconds(15);

  // Returns the program's standard output. `arguments` begin with the program's name for itself.
  Result<std::string> run(const std::vector<std::string>& arguments, const std::stop_token& stop = {}) const;
};

// Searches the directories of `path`, which is written as PATH is, and then the usual places.
Result<Path> find_program(const std::string& name, const std::string& path);

// Runs the command that `words` name, from the PATH among these variables or from a usual place.
Result<std::string> run_command(const std::vector<std::string>& words, const Variables& variables,
                                const std::stop_token& stop = {});

// The paths that match the shell's wildcards in the pattern. If none does, this is the pattern itself.
std::vector<Path> expand_pattern(const std::string& pattern);

}  // namespace gputend::batch

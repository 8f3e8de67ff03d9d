#include "batch/tool.h"

#include <glob.h>
#include <unistd.h>

#include <sstream>

#include "base/run_child.h"
#include "base/text.h"

namespace gputend::batch {
namespace {

// Slurm gives its health check no PATH.
constexpr const char* kUsualPlaces = "/usr/local/bin:/usr/bin:/bin:/opt/slurm/bin";

}  // namespace

Result<Variables> variables_of(int pid) {
  const auto text = read_file(fmt::format("/proc/{}/environ", pid), 16 * kMebibyte);
  GPUTEND_TRY(text);
  Variables variables;
  std::istringstream entries(*text);
  for (std::string entry; std::getline(entries, entry, '\0');) add_assignment(variables, entry);
  return variables;
}

Result<std::string> Tool::run(const std::vector<std::string>& arguments, const std::stop_token& stop) const {
  ChildCommand command{.program = program, .arguments = arguments};
  if (variables) command.variables = assignments(*variables);
  const auto child = run_child(command, Clock::now() + timeout, stop);
  GPUTEND_TRY(child);
  const auto& name = arguments.front();
  if (!child->ending) return fail("{} did not end within {}", name, format_duration(timeout));
  if (!child->output) return fail("cannot take what {} printed: {}", name, child->output.error().message);
  if (child->ending->success) return child->output;
  const auto said = child->errors + *child->output;
  const auto lines = split(said, '\n');
  return fail("{} {}: {}", name, child->ending->description,
              join(std::vector<std::string>(lines.begin(), lines.end()), "; "));
}

Result<Path> find_program(const std::string& name, const std::string& path) {
  const auto places = (path.empty() ? "" : path + ":") + kUsualPlaces;
  for (const Path directory : split(places, ':')) {
    auto program = directory / name;
    if (directory.is_absolute() && ::access(program.c_str(), X_OK) == 0) return program;
  }
  return fail("cannot find {} in {}", name, places);
}

Result<std::string> run_command(const std::vector<std::string>& words, const Variables& variables,
                                const std::stop_token& stop) {
  const auto program = find_program(words.front(), variables.contains("PATH") ? variables.at("PATH") : "");
  GPUTEND_TRY(program);
  return Tool{.program = *program, .variables = variables}.run(words, stop);
}

std::vector<Path> expand_pattern(const std::string& pattern) {
  glob_t found{};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only its options for a tilde are unsafe
  ::glob(pattern.c_str(), GLOB_NOCHECK, nullptr, &found);
  std::vector<Path> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  ::globfree(&found);
  return paths;
}

}  // namespace gputend::batch

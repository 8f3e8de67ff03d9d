#include "cli/ask.h"
#include "cli/commands.h"
#include "control/commands.h"

// The commands that only pass a change on to the agent.
namespace gputend::cli {

Result<int> inject(const NodeOptions& node, const std::string& gpu, const Drill& drill) {
  return tell(node, "inject into GPU " + gpu, commands::inject(gpu, drill));
}

Result<int> clear(const NodeOptions& node, const std::string& gpu) {
  return tell(node, "clear GPU " + gpu, commands::clear(gpu));
}

}  // namespace gputend::cli

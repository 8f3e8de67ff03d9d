#include "cli/ask.h"
#include "cli/commands.h"
#include "control/commands.h"

namespace gputend::cli {

Result<int> change(const NodeOptions& node, const Change& change) {
  const auto verb = change.verb == Verb::kInject ? "inject into" : name_of(change.verb);
  return tell(node, fmt::format("{} {}", verb, change.gpu ? "GPU " + *change.gpu : "the node"),
              commands::encode(change));
}

}  // namespace gputend::cli

#include "cli/ask.h"
#include "cli/commands.h"

namespace gputend::cli {

Result<int> metrics(const NodeOptions& node) {
  const auto text = Asker(node).page("/metrics");
  GPUTEND_TRY(text);
  return print(*text);
}

}  // namespace gputend::cli

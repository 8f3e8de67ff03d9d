#include "sources/nvidia/compute_mode.h"

#include "cli/batch_commands.h"

namespace gputend::cli {

Result<int> compute_mode(const NodeOptions& node, const std::string& pci, const std::string& mode) {
  const auto address = PciAddress::parse(pci);
  if (!address) return fail("\"{}\" is not a PCI address", pci);
  const auto result = gputend::compute_mode(node.driver_roots(), *address, mode);
  fmt::print("{}\n", result ? std::to_string(*result) : result.error().message);
  static_cast<void>(std::fflush(stdout));
  ::_exit(result ? 0 : 1);  // The driver's own clean-up can hang.
}

}  // namespace gputend::cli

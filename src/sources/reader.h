#pragma once

#include <vector>

#include "sources/driver.h"

namespace gputend {

// The descriptor on which a reader process finds the agent.
inline constexpr int kReaderSocket = 3;

// The body of a reader process: one thread lists the GPUs and one samples each, except those in `skipped`.
// Ends the process when the agent goes away or the library does not work. It never shuts the driver down,
// because that can hang like any other call.
[[noreturn]] void run_reader(Driver& driver, Duration interval, const std::vector<PciAddress>& skipped);

}  // namespace gputend

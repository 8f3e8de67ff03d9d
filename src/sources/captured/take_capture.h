#pragma once

#include "sources/captured/capture.h"

namespace gputend {

// The node without anything that says whose it is or who uses it. `record` supplies what a snapshot does not
// show: drills, cleared faults, and the links that have been up.
Capture take_capture(const Snapshot& snapshot, const NodeRecord& record, Capture::Settings settings,
                     const std::string& summary, WallTime now);

}  // namespace gputend

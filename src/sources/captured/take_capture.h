#pragma once

#include "sources/captured/capture.h"

namespace gputend {

// The node without anything that says whose it is or who uses it. `record` supplies what a snapshot does not
// show: faults before the settings judge them, drills, and the links that have been up. `paths` are those
// that the operator named, which could not be told from other words if they are relative or have spaces.
Capture take_capture(const Snapshot& snapshot, const NodeRecord& record, Capture::Settings settings,
                     const std::string& summary, const std::vector<std::string>& paths, WallTime now);

}  // namespace gputend

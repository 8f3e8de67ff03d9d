#pragma once

#include "model/snapshot.h"

namespace gputend {

// Whether anything but readings differs.
bool verdicts_differ(const Snapshot& before, const Snapshot& after);

// Logs what an operator would want to find later, once each.
void announce(const Snapshot& before, const Snapshot& after);

}  // namespace gputend

#pragma once

#include <map>
#include <string>

#include "model/snapshot.h"

namespace gputend::kubernetes {

using Labels = std::map<std::string, std::string>;

// The labels that the Node should have from us.
Labels node_labels(const Snapshot& snapshot);

}  // namespace gputend::kubernetes

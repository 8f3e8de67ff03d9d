#pragma once

#include <string>

#include "model/snapshot.h"

namespace gputend {

std::string topology_json(const Snapshot& snapshot);

// For a terminal: a tree of NUMA nodes and PCIe switches, the links in words, and the matrix.
std::string topology_picture(const Snapshot& snapshot);

}  // namespace gputend

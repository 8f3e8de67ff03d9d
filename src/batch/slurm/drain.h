#pragma once

#include <set>

#include "base/json.h"

// What the health check does to a Slurm node. Pure.
namespace gputend::batch::slurm {

struct NodeState {
  std::set<std::string> states;  // IDLE, DRAIN, DOWN and so on
  std::string reason;
};
// From `scontrol show node`.
Result<NodeState> read_node_state(std::string_view text);

// The arguments of `scontrol update` that bring the node in line with the agent's status document, if any
// do. A node that someone else took out is left alone, and so is one whose GPUs cannot be judged.
std::vector<std::string> update_for(const NodeState& node, const Json& status);

}  // namespace gputend::batch::slurm

#pragma once

#include <string>
#include <vector>

#include "model/action_settings.h"
#include "model/snapshot.h"

namespace gputend::actions {

// A fault that may be acted on, with the GPUs that it has withdrawn. It points into the snapshot.
struct Case {
  std::string owner;  // as AgentApi::mark_acted_on takes it
  const Fault* fault = nullptr;
  std::vector<const GpuState*> gpus;

  // The same for as long as this fault stays open.
  std::string key() const { return fault->key(owner); }
};

// Never a warning, an operator's doing, a missing driver or, unless asked for, a drill.
std::vector<Case> find_cases(const Snapshot& snapshot, const ActionSettings& settings);

// What the site's command reads on its standard input.
std::string case_json(const Case& found, const Snapshot& snapshot, const std::string& node_name);

}  // namespace gputend::actions

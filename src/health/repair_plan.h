#pragma once

#include "model/action_settings.h"
#include "model/snapshot.h"

// Decides whether a GPU may be repaired, and how.
namespace gputend {

struct RepairPlan {
  std::set<ComponentId> gpus;  // all that a reset takes down, or only the GPU if there is to be no reset
  std::string no_reset;        // why the repair begins with a reboot; empty if it does not
};

// The error says why nothing can be done.
Result<RepairPlan> plan_repair(const GpuState& gpu, const Snapshot& snapshot, const ActionSettings& settings,
                               Trigger trigger, WallTime now);

// The GPUs of an incident that `actions.repair` is for: the wait is over, and their faults ask for a reset or
// a reboot.
std::vector<const GpuState*> gpus_to_repair(const Operation& response, const Snapshot& snapshot);

// Whether the fault takes a GPU out of service, and is not an operator's doing.
bool withdraws_by_itself(const Fault& fault);

// Whether a reset or a reboot is meant to end the fault.
bool is_for_repair(const Fault& fault);

}  // namespace gputend

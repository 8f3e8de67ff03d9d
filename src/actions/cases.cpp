#include "actions/cases.h"

#include "base/json.h"
#include "health/judge.h"

namespace gputend::actions {
namespace {

bool may_act(const Fault& fault, const Snapshot& snapshot, const ActionSettings& settings) {
  const auto blame = blame_for(fault);
  const bool pretended = fault.injected || snapshot.origin != Origin::kHardware;
  return fault.severity == Health::kUnhealthy && (blame == Blame::kGpu || blame == Blame::kNode) &&
         (!pretended || settings.drills);
}

}  // namespace

std::vector<Case> find_cases(const Snapshot& snapshot, const ActionSettings& settings) {
  std::vector<Case> cases;
  if (!snapshot.enforcing) return cases;
  for (const auto& driver : snapshot.drivers) {
    // Someone is at work on it.
    if (has_rule(driver.faults, Rule::kDetached)) continue;
    Case of_node{.owner = std::string(name_of(driver.vendor))};
    for (const auto& gpu : snapshot.gpus) {
      if (gpu.identity.vendor != driver.vendor || has_rule(gpu.faults, Rule::kDetached)) continue;
      of_node.gpus.push_back(&gpu);
      // What is left of a GPU when its driver goes is the driver's absence.
      if (!driver.unavailable_because.empty() && has_rule(gpu.faults, Rule::kGpuMissing)) continue;
      for (const auto& fault : gpu.faults) {
        if (may_act(fault, snapshot, settings)) cases.push_back({gpu.identity.id(), &fault, {&gpu}});
      }
    }
    for (const auto& fault : driver.faults) {
      of_node.fault = &fault;
      if (may_act(fault, snapshot, settings)) cases.push_back(of_node);
    }
  }
  return cases;
}

std::string case_json(const Case& found, const Snapshot& snapshot, const std::string& node_name) {
  const auto& fault = *found.fault;
  auto gpus = Json::array();
  for (const auto* gpu : found.gpus) {
    const auto& identity = gpu->identity;
    gpus.push_back({{"index", gpu->index},
                    {"uuid", identity.id()},
                    {"vendor", name_of(identity.vendor)},
                    {"model", or_null(identity.model)},
                    {"pci", or_null(identity.pci.shown())},
                    {"serial", or_null(identity.serial)}});
  }
  return dump({{"node", node_name},
               {"origin", name_of(snapshot.origin)},
               {"rule", fault.rule},
               {"subject", or_null(fault.subject)},
               {"detail", fault.detail},
               {"action", name_of(fault.action)},
               {"since", format_time(fault.since)},
               {"injected", fault.injected},
               {"held_by", fault.held_by},
               {"gpus", gpus}}) +
         "\n";
}

}  // namespace gputend::actions

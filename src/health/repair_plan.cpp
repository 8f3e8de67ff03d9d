#include "health/repair_plan.h"

#include "health/actionable.h"
#include "health/judge.h"

namespace gputend {
namespace {

constexpr int kAmpere = 80;

bool resets_with(const Identity& gpu, const Identity& other) {
  if (gpu.vendor != other.vendor) return false;
  const bool linked = std::ranges::count(gpu.linked, other.pci, &LinkedGpu::pci) > 0 ||
                      std::ranges::count(other.linked, gpu.pci, &LinkedGpu::pci) > 0;
  switch (gpu.vendor) {
    case Vendor::kNvidia:
      return gpu.compute_capability.value_or(kAmpere) < kAmpere &&
             (linked || (gpu.switch_links > 0 && other.switch_links > 0));
    case Vendor::kAmd:
      return linked || in_one_hive(gpu, other);
    case Vendor::kOther:
      break;
  }
  return false;
}

std::vector<const GpuState*> reset_group(const GpuState& gpu, const Snapshot& snapshot) {
  std::vector group = {&gpu};
  for (std::size_t next = 0; next < group.size(); ++next) {
    for (const auto& other : snapshot.gpus) {
      if (std::ranges::count(group, &other) == 0 && resets_with(group[next]->identity, other.identity))
        group.push_back(&other);
    }
  }
  return group;
}

Result<> check_repairable(const GpuState& gpu, const Snapshot& snapshot) {
  if (snapshot.origin == Origin::kCaptured) return fail("a saved node cannot be repaired");
  if (gpu.identity.vendor == Vendor::kOther) return fail("gputend cannot reset this kind of accelerator");
  for (const auto& fault : gpu.faults) {
    if (fault.action == Action::kReplace && withdraws_by_itself(fault))
      return fail("{} means that the card must be replaced", fault.rule);
  }
  const auto is_real = [](const Fault& fault) { return !fault.injected && withdraws_by_itself(fault); };
  if (gpu.drill && snapshot.origin == Origin::kHardware && std::ranges::none_of(gpu.faults, is_real))
    return fail("a drill resets no real GPU; end it with `gputend clear --gpu {}`", gpu.index);
  return {};
}

Result<> check_budget(const GpuState& gpu, const ActionSettings& settings, WallTime now) {
  const auto recent = std::ranges::count_if(gpu.service.repairs, [&](const RepairAttempt& attempt) {
    return now - attempt.time < settings.repair_period;
  });
  if (recent < settings.repair_attempts) return {};
  return fail("it has had {} in {}, which is all that repair_attempts allows",
              count_of(static_cast<std::uint64_t>(recent), "repair"),
              format_duration(settings.repair_period));
}

std::string why_no_reset(const GpuState& gpu, Trigger trigger) {
  if (gpu.identity.is_virtual) return "a virtual GPU cannot be reset";
  for (const auto& fault : gpu.faults) {
    // A person may try anyway. The reset of a GPU that has left the bus can hang the driver.
    if (trigger != Trigger::kCommand && fault.action == Action::kReboot && !fault.injected &&
        withdraws_by_itself(fault))
      return fault.rule + " needs a reboot";
  }
  return "";
}

}  // namespace

Result<RepairPlan> plan_repair(const GpuState& gpu, const Snapshot& snapshot, const ActionSettings& settings,
                               Trigger trigger, WallTime now) {
  GPUTEND_TRY(check_repairable(gpu, snapshot));
  if (trigger != Trigger::kCommand) GPUTEND_TRY(check_budget(gpu, settings, now));
  RepairPlan plan{.gpus = {gpu.id}, .no_reset = why_no_reset(gpu, trigger)};
  if (!plan.no_reset.empty() && settings.reboot == Switch::kOff)
    return fail("{}, and actions.reboot is off", plan.no_reset);
  for (const auto* member : plan.no_reset.empty() ? reset_group(gpu, snapshot) : std::vector{&gpu}) {
    if (has_rule(snapshot.faults_affecting(*member), Rule::kDetached))
      return fail("{} is detached, so somebody is at work on it", member->name);
    const auto& identity = member->identity;
    if (identity.vendor == Vendor::kNvidia && !identity.partitions.empty() &&
        !settings.after_reset_restores_mig) {
      return fail(
          "{} would lose its MIG devices; name a hook that makes them again in actions.after_reset, and "
          "set after_reset_restores_mig",
          member->name);
    }
    plan.gpus.insert(member->id);
  }
  return plan;
}

std::vector<const GpuState*> gpus_to_repair(const Operation& response, const Snapshot& snapshot) {
  std::vector<const GpuState*> gpus;
  if (!response.is_response() || !response.done.contains(Step::kWait)) return gpus;
  const auto needs_a_person = [](const Fault& fault) {
    return withdraws_by_itself(fault) &&
           (!is_for_repair(fault) || (fault.action != Action::kReset && fault.action != Action::kReboot));
  };
  for (const auto& [component, fault] : faults_of(response, snapshot)) {
    const auto* const gpu = snapshot.gpu(component->id);
    if (gpu != nullptr && std::ranges::count(gpus, gpu) == 0 &&
        std::ranges::none_of(gpu->faults, needs_a_person) && !has_rule(gpu->faults, Rule::kCordoned) &&
        !snapshot.catalog->excluded.contains(gpu->index))
      gpus.push_back(gpu);
  }
  return gpus;
}

bool withdraws_by_itself(const Fault& fault) {
  return fault.severity == Health::kUnhealthy && blame_for(fault) != Blame::kOperator;
}

bool is_for_repair(const Fault& fault) {
  return withdraws_by_itself(fault) && !is_of(fault, Rule::kTestFailed) &&
         !is_of(fault, Rule::kNotRepaired) && !is_of(fault, Rule::kRelapsing);
}

}  // namespace gputend

#include "agent/maintenance.h"
#include "health/actionable.h"
#include "health/events.h"
#include "health/judge.h"
#include "health/repair_plan.h"
#include "placement/explain.h"

// The part of Maintenance that decides the steps of a repair.
namespace gputend {
namespace {

using namespace std::chrono_literals;

constexpr int kHangTimeoutsToAnswer = 4;
// A scheduler reboots a node only when its jobs have ended, whereas the site's program does it at once.
constexpr Duration kTimeForSchedulerToReboot = std::chrono::days(7);
constexpr Duration kTimeForProgramToReboot = 30min;
constexpr int kHangTimeoutsAfterBoot = 20;
constexpr std::size_t kMostRepairsKept = 100;

constexpr const char* kCalledOff = "the GPU is cordoned, or actions.repair is no longer on";

bool only_waits(Step step) { return step == Step::kLease || step == Step::kDrain || step == Step::kBoot; }

bool may_repeat(Step step) {
  return step != Step::kBeforeHook && step != Step::kAfterHook && step != Step::kReboot;
}

// Until then a repair that ends leaves nothing behind.
bool has_acted(const Work& work) {
  return work.rebooted || std::ranges::any_of(work.results, [](const StepResult& result) {
           return result.step >= Step::kSaveSettings && result.outcome != Verdict::kSkipped;
         });
}

std::string name_targets(const Operation& operation, const Snapshot& snapshot) {
  std::set<int> indices;
  for (const auto& gpu : snapshot.gpus) {
    if (operation.targets.contains(gpu.id)) indices.insert(gpu.index);
  }
  return placement::name_gpus(indices);
}

bool has_taken(const Work& work, Step step) {
  return std::ranges::any_of(work.results, [&](const StepResult& result) {
    return result.step == step && result.outcome != Verdict::kSkipped;
  });
}

// Whether the operation has the driver to itself, as a test has and a repair from its first `drain` on.
bool is_at_the_driver(const Operation& operation) {
  const auto& work = operation.work;
  return !work.todo.empty() &&
         (!only_waits(work.todo.front()) || (work.has_ahead(Step::kReset) && has_taken(work, Step::kDrain)));
}

// A GPU that is lost or hung will never list its processes, and their work is over anyway.
bool may_hide_processes(const GpuState& gpu, const Snapshot& snapshot) {
  return (!gpu.sample || !gpu.sample->processes) && gpu.identity.vendor != Vendor::kOther &&
         std::ranges::none_of(gpu.faults, withdraws_by_itself) &&
         std::ranges::none_of(snapshot.driver(gpu.identity.vendor)->faults, withdraws_by_itself);
}

// The repaired GPU may be unable to list its processes, and must be reset all the same.
std::string who_would_suffer(const GpuState& gpu, const Work& work, const Snapshot& snapshot) {
  if (auto user = describe_user(gpu); !user.empty()) return user;
  if (gpu.sample && gpu.sample->opened_by)
    return fmt::format("process {} has it open, and a reset would end that", *gpu.sample->opened_by);
  return gpu.id.key != work.subject && may_hide_processes(gpu, snapshot) ? "its processes are not known" : "";
}

// A process that opens the driver opens every GPU, so any test or other repair would be in a reset's way.
std::string work_in_the_way(const Operation& operation, const Maintenance::Context& context) {
  for (const auto& gpu : context.snapshot.gpus) {
    if (!operation.targets.contains(gpu.id)) continue;
    const auto user = context.snapshot.origin == Origin::kHardware
                          ? who_would_suffer(gpu, operation.work, context.snapshot)
                          : describe_user(gpu);
    if (!user.empty()) return gpu.name + ": " + user;
  }
  for (const auto& other : context.record.operations) {
    if (other.id != operation.id && is_at_the_driver(other))
      return fmt::format("the {} of {}", name_of(other.plan), name_targets(other, context.snapshot));
  }
  return context.snapshot.knows_pods() ? "" : "the kubelet to say which pods hold the GPUs";
}

// Empty once the GPU can be tested.
std::string why_not_back(const GpuState& gpu, const Snapshot& snapshot) {
  for (const auto& fault : snapshot.faults_affecting(gpu)) {
    if (is_for_repair(fault) && (!fault.injected || snapshot.origin == Origin::kSimulated))
      return fmt::format("{} is still open: {}", fault.rule, fault.detail);
  }
  if (!gpu.sample) return "it gives no readings: " + gpu.unread_because;
  return gpu.sample->readings[Reading::kFabricReady] == 0 ? "it has not joined its fabric" : "";
}

void note_successful_reset(const Operation& operation, const Maintenance::Context& context) {
  for (const auto& target : operation.targets) {
    auto& health = context.health(target.key);
    note_reset(health);
    // amdgpu keeps its counts until it is loaded again. A count that grows opens its fault anew.
    const auto* const gpu = context.snapshot.gpu(target);
    for (const auto rule : {Rule::kEccUncorrectable, Rule::kFatalError}) {
      if (gpu != nullptr && gpu->identity.vendor == Vendor::kAmd) clear(health, &rule_info(rule));
    }
    if (context.snapshot.origin == Origin::kSimulated) health.drill = {.corrupt = health.drill.corrupt};
  }
}

// A GPU that is only slow goes back into service, with its warning.
StepResult result_of_test(const Work& work) {
  const auto report = std::ranges::find(work.reports, work.subject, &TestReport::gpu);
  StepResult result{Step::kTest, Verdict::kPass, report->summary()};
  for (const auto& check : report->checks) {
    if (check.symptom != Symptom::kSlow && check.outcome > result.outcome)
      result = {Step::kTest, check.outcome, check.name + ": " + check.detail};
  }
  return result;
}

// What must still be done once a step has failed, so that nothing is left as the repair made it. That
// includes the test of the GPUs that were reset along with the repaired one.
std::vector<Step> steps_to_clean_up(const Operation& operation, Step failed) {
  const auto& work = operation.work;
  const bool began = work.rebooted || has_taken(work, Step::kBeforeHook) || has_taken(work, Step::kDetach);
  if (!began || work.has_ahead(Step::kBoot) || failed == Step::kBoot) return {};
  const bool has_peers = operation.targets.size() > 1 && (work.rebooted || has_taken(work, Step::kReset));
  auto steps = work.todo;
  std::erase_if(steps, [&](Step step) {
    return step != Step::kRestoreSettings && step != Step::kAfterHook &&
           (!has_peers || (step != Step::kAttach && step != Step::kTest));
  });
  return steps;
}

// Whether an operator has since ruled out a repair that started by itself.
bool is_called_off(const Work& work, const ActionSettings& actions, const Maintenance::Context& context) {
  const auto* const gpu = context.gpu(work.subject);
  return work.trigger == Trigger::kFault &&
         (actions.repair != Switch::kOn || (gpu != nullptr && has_rule(gpu->faults, Rule::kCordoned)));
}

// What to record instead of a reboot, if there may be none now.
std::optional<StepResult> refuse_reboot(const Work& work, const ActionSettings& actions,
                                        const Maintenance::Context& context) {
  if (actions.reboot == Switch::kOff)
    return StepResult{Step::kReboot, Verdict::kSkipped, "actions.reboot is off"};
  if (is_called_off(work, actions, context)) return StepResult{Step::kReboot, Verdict::kSkipped, kCalledOff};
  if (actions.reboot == Switch::kDryRun)
    return StepResult{Step::kReboot, Verdict::kDryRun, "would ask for a reboot"};
  return std::nullopt;
}

// Takes the repair back to where it was before it planned a reboot that is no longer allowed.
void drop_refused_reboot(Operation& operation, const ActionSettings& actions,
                         const Maintenance::Context& context) {
  auto& work = operation.work;
  if (!work.has_ahead(Step::kReboot) || !refuse_reboot(work, actions, context)) return;
  const auto cause = std::ranges::find_if(work.results, [](const StepResult& result) {
    return result.step != Step::kRestoreSettings &&
           (result.outcome == Verdict::kFail ||
            (result.step == Step::kReset && result.outcome == Verdict::kSkipped));
  });
  work.trouble =
      cause != work.results.end() ? fmt::format("{}: {}", name_of(cause->step), cause->detail) : "reboot";
  work.todo.clear();
  work.waiting_for.clear();
  operation.targets = {{ComponentKind::kGpu, work.subject}};
}

// A fabric or a driver that has not come up says nothing against the card.
bool is_the_cards_failure(const GpuState* gpu, const Snapshot& snapshot) {
  const auto is_its_own = [](const Fault& fault) {
    return fault.severity == Health::kUnhealthy &&
           (blame_for(fault) == Blame::kGpu || is_of(fault, Rule::kGpuMissing));
  };
  const auto* const driver = gpu != nullptr ? snapshot.driver(gpu->identity.vendor) : nullptr;
  return driver != nullptr && driver->health != Health::kUnhealthy &&
         std::ranges::any_of(gpu->faults, is_its_own);
}

// Settings that could not be put back fail the repair, and are what the next one restores.
void settle_settings(Work& work, const Maintenance::Context& context) {
  const auto last = std::ranges::find(work.results.rbegin(), work.results.rend(), Step::kRestoreSettings,
                                      &StepResult::step);
  if (last == work.results.rend()) return;
  for (const auto& [gpu, settings] : work.settings)
    context.health(gpu).service.unrestored = last->outcome == Verdict::kPass ? "" : settings;
  if (last->outcome == Verdict::kPass || !work.trouble.empty()) return;
  work.trouble = fmt::format("{}: {}", name_of(last->step), last->detail);
  work.reboot_may_help = false;
}

}  // namespace

Operation Maintenance::make_repair(const GpuState& gpu, Trigger trigger, const Context& context) {
  const auto& settings = actions_.value();
  auto operation = make(Plan::kRepair, trigger, tests_.after_repair, context.now);
  auto& work = operation.work;
  work.subject = gpu.id.key;
  work.boot_id = context.record.boot_id;
  const auto plan = plan_repair(gpu, context.snapshot, settings, trigger, context.now.wall);
  if (!plan) {
    work.results = {{Step::kHold, Verdict::kFail, plan.error().message}};
    work.outcome = Verdict::kFail;
    return operation;
  }
  operation.targets = plan->gpus;
  work.results = {{Step::kHold, Verdict::kPass, name_targets(operation, context.snapshot)}};
  if (!plan->no_reset.empty()) {
    work.results.push_back({Step::kReset, Verdict::kSkipped, plan->no_reset});
    work.trouble = plan->no_reset;
    work.reboot_may_help = true;
    return operation;
  }
  for (const auto& id : plan->gpus) {
    if (const auto& settings_before = context.health(id.key).service.unrestored; !settings_before.empty())
      work.settings[id.key] = settings_before;
  }
  const bool real = context.snapshot.origin == Origin::kHardware;
  const bool has_settings = real && gpu.identity.vendor == Vendor::kNvidia;
  const bool has_hook = real && !settings.before_reset.empty();
  const bool capped = trigger == Trigger::kFault;
  // The GPUs that are reset along with it are held only once the fleet's cap allows that.
  if (capped) operation.targets = {gpu.id};
  for (const auto& [step, wanted] : {std::pair(Step::kLease, capped && plan->gpus.size() > 1),
                                     {Step::kDrain, true},
                                     {Step::kLease, capped},
                                     {Step::kSaveSettings, has_settings},
                                     {Step::kBeforeHook, has_hook},
                                     // A process may have come during those steps.
                                     {Step::kDrain, capped || has_settings || has_hook},
                                     {Step::kDetach, true},
                                     {Step::kPersistenceOff, has_settings},
                                     {Step::kReset, true},
                                     {Step::kRestoreSettings, has_settings},
                                     {Step::kAfterHook, real && !settings.after_reset.empty()},
                                     {Step::kAttach, true},
                                     {Step::kTest, work.level.has_value()}}) {
    if (wanted) work.todo.push_back(step);
  }
  return operation;
}

// A repair that ended with the advice to reboot is finished after whoever's reboot, so that its card is
// tested.
void Maintenance::resume_repairs(const Context& context) {
  for (const auto& gpu : context.snapshot.gpus) {
    const auto& health = context.health(gpu.id.key);
    const auto awaits_reboot = [](const Fault& fault) {
      return is_of(fault, Rule::kNotRepaired) && fault.action == Action::kReboot;
    };
    const auto is_its_repair = [&](const Operation& other) { return other.work.subject == gpu.id.key; };
    if (health.service.failed_in_boot == context.record.boot_id ||
        std::ranges::none_of(health.faults, awaits_reboot) ||
        std::ranges::any_of(context.record.operations, is_its_repair))
      continue;
    auto operation = make(Plan::kRepair, Trigger::kCommand, tests_.after_repair, context.now);
    operation.targets = {gpu.id};
    operation.work.subject = gpu.id.key;
    operation.work.boot_id = health.service.failed_in_boot;
    if (!health.service.unrestored.empty()) operation.work.settings[gpu.id.key] = health.service.unrestored;
    context.record.operations.push_back(std::move(operation));
  }
}

void Maintenance::start_repairs(const Context& context) {
  resume_repairs(context);
  if (actions_->repair != Switch::kOn) return;
  auto& operations = context.record.operations;
  for (const auto& response : context.snapshot.operations) {
    for (const auto* gpu : gpus_to_repair(response, context.snapshot)) {
      const auto plan = plan_repair(*gpu, context.snapshot, *actions_, Trigger::kFault, context.now.wall);
      // One reset repairs all of a hive's GPUs.
      const auto overlaps = [&](const Operation& other) {
        return other.plan == Plan::kRepair &&
               std::ranges::find_first_of(other.targets, plan->gpus) != other.targets.end();
      };
      if (plan && std::ranges::none_of(operations, overlaps))
        operations.push_back(make_repair(*gpu, Trigger::kFault, context));
    }
  }
}

void Maintenance::advance_repair(Operation& operation, const Context& context) {
  auto& work = operation.work;
  // A reboot does all that a reset would have done, whoever caused it.
  if (std::exchange(work.boot_id, context.record.boot_id) != context.record.boot_id) {
    if (!has_acted(work)) context.health(work.subject).service.repairs.push_back({context.now.wall});
    // The other GPUs are restored and tested too only if the reboot has cut their reset short.
    if (!work.rebooted && (!has_acted(work) || work.has_ahead(Step::kBoot)))
      operation.targets = {{ComponentKind::kGpu, work.subject}};
    work.interruptions += work.rebooted ? 1 : 0;
    work.rebooted = true;
    work.begun = false;
    work.trouble.clear();
    work.todo.clear();
    plan_after_boot(work);
  }
  if (work.begun && !operation.running) {
    work.begun = false;
    ++work.interruptions;
    const auto step = work.todo.front();
    // The reset may outlive the agent, so the step is taken again, and then only waits for it.
    if (step == Step::kReset) operation.done.insert(step);
    if (!may_repeat(step))
      end_repair_step(operation, {step, Verdict::kUnknown, "the agent stopped during this step"}, context);
  }
  if (!work.todo.empty() && work.trouble.empty() && work.interruptions > kMostInterruptions) {
    end_repair_step(operation,
                    {work.todo.front(), Verdict::kFail, "the agent or the node has stopped too often"},
                    context);
    work.reboot_may_help = false;
  }
  while (!operation.running) {
    drop_refused_reboot(operation, *actions_, context);
    if (work.todo.empty() && !work.trouble.empty() && work.reboot_may_help) plan_reboot(operation, context);
    if (work.todo.empty()) {
      end_repair(operation, context);
      return;
    }
    const auto step = work.todo.front();
    operation.step = step;
    auto result = await(operation, context);
    if (!result) break;
    end_repair_step(operation, std::move(*result), context);
    // The snapshot does not yet show what the step has changed.
    if (step != Step::kAttach && !work.todo.empty()) break;
  }
  if (operation.step != Step::kTest) return;
  watch_test(operation, context);
  for (const auto& target : operation.targets) activity_[target].last_under_test = context.now.steady;
}

// Gives the result of the step that is due, if that only waits and its wait is over.
std::optional<StepResult> Maintenance::await(Operation& operation, const Context& context) {
  auto& work = operation.work;
  const auto step = work.todo.front();
  const auto* const gpu = context.gpu(work.subject);
  work.waiting_for.clear();
  if (step == Step::kBoot) return await_boot(operation, context);
  if (step == Step::kAttach) return await_answer(operation, context);
  if (step != Step::kDrain && step != Step::kLease) return std::nullopt;
  if (gpu == nullptr) return StepResult{step, Verdict::kFail, "the card has gone"};
  // The wait may have been long.
  if (!has_acted(work)) {
    if (is_called_off(work, *actions_, context)) return StepResult{step, Verdict::kFail, kCalledOff};
    if (work.trigger == Trigger::kFault && std::ranges::none_of(gpu->faults, is_for_repair))
      return StepResult{step, Verdict::kFail, "the fault has ended"};
    const auto plan = plan_repair(*gpu, context.snapshot, *actions_, work.trigger, context.now.wall);
    if (!plan) return StepResult{step, Verdict::kFail, plan.error().message};
    if (step == Step::kDrain && !std::ranges::includes(operation.targets, plan->gpus)) {
      operation.targets.insert(plan->gpus.begin(), plan->gpus.end());
      return std::nullopt;
    }
  }
  if (step == Step::kLease) {
    work.waiting_for = "a Lease";
    return std::nullopt;
  }
  work.waiting_for = work_in_the_way(operation, context);
  if (work.waiting_for.empty())
    return StepResult{step, Verdict::kPass, "nothing runs on " + name_targets(operation, context.snapshot)};
  // The Lease may run out meanwhile.
  if (work.trigger == Trigger::kFault && !work.has_ahead(Step::kLease))
    work.todo.insert(work.todo.begin() + 1, {Step::kLease, Step::kDrain});
  if (actions_->evict == Switch::kOn && !operation.done.contains(Step::kEvict) &&
      !pods_to_evict(operation, context.snapshot).empty())
    operation.step = Step::kEvict;
  return std::nullopt;
}

std::optional<StepResult> Maintenance::await_answer(Operation& operation, const Context& context) {
  auto& work = operation.work;
  const auto* const subject = context.gpu(work.subject);
  const auto trouble = subject != nullptr ? why_not_back(*subject, context.snapshot) : "the card has gone";
  // After an earlier failure, only the other GPUs are worth waiting for.
  work.waiting_for = work.trouble.empty() ? trouble : "";
  for (const auto& gpu : context.snapshot.gpus) {
    if (work.waiting_for.empty() && operation.targets.contains(gpu.id) && &gpu != subject && !gpu.sample)
      work.waiting_for = gpu.name + " to answer";
  }
  if (!work.waiting_for.empty() &&
      time_at_step(operation, context.now.steady) < kHangTimeoutsToAnswer * context.policy.hang_timeout)
    return std::nullopt;
  if (!trouble.empty()) return StepResult{Step::kAttach, Verdict::kFail, trouble};
  return StepResult{Step::kAttach, Verdict::kPass, "it answers, and its faults have ended"};
}

std::optional<StepResult> Maintenance::await_boot(Operation& operation, const Context& context) {
  auto& work = operation.work;
  const auto waited = time_at_step(operation, context.now.steady);
  if (!work.rebooted) {
    const auto limit = actions_->reboot_program.empty() ? kTimeForSchedulerToReboot : kTimeForProgramToReboot;
    if (waited >= limit)
      return StepResult{Step::kBoot, Verdict::kFail, "no reboot came in " + format_duration(limit)};
    work.waiting_for = "the reboot";
    return std::nullopt;
  }
  const auto* const gpu = context.gpu(work.subject);
  if ((gpu != nullptr && gpu->sample) || waited >= kHangTimeoutsAfterBoot * context.policy.hang_timeout)
    return StepResult{Step::kBoot, Verdict::kPass, "the node has rebooted"};
  work.waiting_for = "the driver";
  return std::nullopt;
}

void Maintenance::end_repair_step(Operation& operation, StepResult result, const Context& context) {
  auto& work = operation.work;
  const auto step = result.step;
  const bool acted = has_acted(work);
  if (step == Step::kTest && operation.running) result = result_of_test(work);
  operation.running = work.begun = false;
  operation.step.reset();
  work.waiting_for.clear();
  work.todo.erase(work.todo.begin());
  const bool next_is_detach = !work.todo.empty() && work.todo.front() == Step::kDetach;
  const bool looked_again = step == Step::kDrain && next_is_detach && has_taken(work, Step::kDrain);
  if (!looked_again || result.outcome != Verdict::kPass) work.results.push_back(result);
  if (auto& attempts = context.health(work.subject).service.repairs; !acted && has_acted(work)) {
    if (attempts.size() >= kMostRepairsKept) attempts.erase(attempts.begin());
    attempts.push_back({context.now.wall});
  }
  if (step == Step::kReset && result.outcome == Verdict::kPass) note_successful_reset(operation, context);
  // The steps that follow show what an interrupted reset or reboot has done, and whether a GPU that refuses
  // its settings is alive at all.
  const bool goes_on = (step == Step::kRestoreSettings && work.interruptions <= kMostInterruptions) ||
                       (result.outcome == Verdict::kUnknown && step != Step::kTest &&
                        step != Step::kBeforeHook && step != Step::kAfterHook);
  if (result.outcome == Verdict::kPass || result.outcome == Verdict::kSkipped || goes_on) return;

  work.todo = steps_to_clean_up(operation, step);
  if (!work.trouble.empty()) return;
  work.trouble = fmt::format("{}: {}", name_of(step), result.detail);
  work.reboot_may_help =
      result.outcome == Verdict::kFail && !work.failed_by_drill &&
      (step == Step::kDetach || step == Step::kReset || step == Step::kAttach || step == Step::kTest);
}

// Leaves the list of steps empty if there is to be no reboot.
void Maintenance::plan_reboot(Operation& operation, const Context& context) const {
  auto& work = operation.work;
  if (work.rebooted || context.snapshot.origin != Origin::kHardware) return;
  if (auto refusal = refuse_reboot(work, *actions_, context)) {
    work.results.push_back(std::move(*refusal));
    return;
  }
  work.trouble.clear();
  operation.targets = {{ComponentKind::kGpu, work.subject}};
  if (work.trigger == Trigger::kFault) work.todo.push_back(Step::kLease);
  // kured and Slurm wait for the node's work themselves.
  if (!actions_->reboot_program.empty()) {
    for (const auto& gpu : context.snapshot.gpus) operation.targets.insert(gpu.id);
    // A process may come while it waits for the Lease.
    if (!work.todo.empty()) work.todo.insert(work.todo.begin(), Step::kDrain);
    work.todo.push_back(Step::kDrain);
  }
  work.todo.push_back(Step::kReboot);
  plan_after_boot(work);
}

void Maintenance::plan_after_boot(Work& work) const {
  work.todo.push_back(Step::kBoot);
  if (!work.settings.empty()) work.todo.push_back(Step::kRestoreSettings);
  if (!actions_->after_reset.empty()) work.todo.push_back(Step::kAfterHook);
  work.todo.push_back(Step::kAttach);
  if (work.level) work.todo.push_back(Step::kTest);
}

void Maintenance::end_repair(Operation& operation, const Context& context) {
  auto& work = operation.work;
  auto& health = context.health(work.subject);
  settle_settings(work, context);
  work.outcome = work.trouble.empty() ? Verdict::kPass : Verdict::kFail;
  if (!has_acted(work)) return;
  for (const auto& target : operation.targets) {
    // amdgpu has logged our own reset.
    std::erase_if(context.health(target.key).faults,
                  [](const Fault& fault) { return is_of(fault, Rule::kAmdgpuReset); });
  }
  for (const auto& report : work.reports) {
    if (report.gpu != work.subject) warn_if_untested(report, context);
  }
  std::string said = "back in service";
  if (work.trouble.empty()) {
    std::erase_if(health.faults, [&](const Fault& fault) {
      return !fault.injected &&
             (is_of(fault, Rule::kNotRepaired) || (work.level && is_of(fault, Rule::kTestFailed)));
    });
    auto left = faults_in_force(health.faults, context.policy);
    if (const auto* const gpu = context.gpu(work.subject))
      std::ranges::copy_if(gpu->faults, std::back_inserter(left),
                           [](const Fault& fault) { return is_of(fault, Rule::kCordoned); });
    if (const auto fault = std::ranges::find(left, Health::kUnhealthy, &Fault::severity);
        fault != left.end()) {
      work.outcome = Verdict::kFail;
      said = "repaired, but still withdrawn for " + fault->rule;
    }
  } else {
    auto action = work.reboot_may_help && !work.rebooted ? Action::kReboot : Action::kInspect;
    if (work.reboot_may_help && work.rebooted &&
        is_the_cards_failure(context.gpu(work.subject), context.snapshot))
      action = Action::kReplace;
    health.service.failed_in_boot = context.record.boot_id;
    said = "still out; it failed at " + work.trouble;
    Findings(health, nullptr, context.policy, context.now, work.failed_by_drill)
        .present(Rule::kNotRepaired, {.detail = "the repair failed at " + work.trouble, .action = action});
  }
  work.results.push_back({Step::kReturn, *work.outcome, said});
  if (auto& attempts = health.service.repairs;
      !attempts.empty() && attempts.back().outcome == Verdict::kUnknown)
    attempts.back().outcome = *work.outcome;
  context.history.add({.kind = HistoryKind::kRepair,
                       .component = {ComponentKind::kGpu, work.subject},
                       .detail = (work.rebooted ? "with a reboot; " : "") + said,
                       .injected = work.failed_by_drill,
                       .by = work.by,
                       .outcome = work.outcome},
                      context.now);
}

}  // namespace gputend

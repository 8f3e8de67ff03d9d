#include "agent/maintenance.h"

#include "placement/availability.h"

// The part of Maintenance that tests and repairs share.
namespace gputend {
namespace {

constexpr std::size_t kMostFinished = 16;
// A GPU's list of processes may be this much older than its other readings.
constexpr auto kTimeToForgetOurProcess = std::chrono::seconds(15);

bool needs_closed_gpus(const Work& work) {
  return !work.todo.empty() && work.todo.front() >= Step::kDetach && work.todo.front() <= Step::kAfterHook;
}

std::string why_held(const Operation& operation, const ComponentId& target) {
  if (operation.plan == Plan::kTest) return "it is being tested";
  return target.key == operation.work.subject ? "it is being repaired"
                                              : "the repair of another GPU takes it down too";
}

}  // namespace

Maintenance::Maintenance(NodeRecord& record, TestSettings tests) : tests_(std::move(tests)) {
  for (const auto& operation : record.operations) {
    if (!operation.is_response()) last_id_ = std::max(last_id_, operation.id);
  }
  hold_targets(record);
}

// A client may still be asking about an operation of the last run, so ids follow the clock.
Operation Maintenance::make(Plan plan, Trigger trigger, std::optional<TestLevel> level, Now now) {
  last_id_ = std::max(last_id_ + 1, now.wall.time_since_epoch().count() * 1000);
  const std::chrono::duration<double> duration = level ? tests_.durations.at(*level) : Duration();
  return {.id = last_id_,
          .plan = plan,
          .work = {.trigger = trigger, .started = now.wall, .level = level, .seconds = duration.count()}};
}

Result<std::int64_t> Maintenance::request(const WorkRequest& request, const std::vector<ComponentId>& gpus,
                                          const Context& context) {
  if (!context.snapshot.settled() || !actions_) return fail("the agent has not read the GPUs yet");
  if (gpus.empty()) return fail("this node has no GPU");
  auto& operations = context.record.operations;
  Operation operation;
  switch (request.plan) {
    case Plan::kRespond:
      return fail("only a fault starts a response");
    case Plan::kTest:
      operation = make_test(request, gpus, context);
      break;
    case Plan::kRepair:
      // Whoever asks for a repair that is under way gets to follow it.
      const auto same = std::ranges::find(operations, gpus.front().key,
                                          [](const Operation& other) { return other.work.subject; });
      if (same != operations.end() && !request.dry_run) return same->id;
      operation = make_repair(*context.snapshot.gpu(gpus.front()), Trigger::kCommand, context);
  }
  auto& work = operation.work;
  work.by = request.by;
  if (request.dry_run && !work.outcome) {
    if (work.todo.empty()) plan_reboot(operation, context);
    work.results.front().outcome = Verdict::kDryRun;
    for (const auto step : std::exchange(work.todo, {})) {
      // As in a real repair, the last look for processes is not listed apart.
      if (step != Step::kDrain || std::ranges::count(work.results, step, &StepResult::step) == 0)
        work.results.push_back({step, Verdict::kDryRun});
    }
    work.results.push_back({Step::kReturn, Verdict::kDryRun});
    work.outcome = Verdict::kDryRun;
  }
  if (work.outcome) {
    finish(operation);
  } else {
    operations.push_back(operation);
    hold_targets(context.record);
  }
  return operation.id;
}

bool Maintenance::cancel(std::int64_t id, const std::set<int>& gpus, const Context& context) {
  const auto operation = std::ranges::find(context.record.operations, id, &Operation::id);
  if (operation == context.record.operations.end() || operation->is_response()) return false;
  auto& work = operation->work;
  if (operation->plan == Plan::kTest) {
    for (const auto& target : operation->targets) {
      const auto* const gpu = context.snapshot.gpu(target);
      if (gpus.empty() || (gpu != nullptr && gpus.contains(gpu->index)))
        work.stopped.try_emplace(target.key, "it was stopped");
    }
    return true;
  }
  constexpr std::array kWaits = {Step::kLease, Step::kDrain, Step::kBoot};
  if (work.todo.empty() || std::ranges::count(kWaits, work.todo.front()) == 0 || work.rebooted) return false;
  end_repair_step(*operation, {work.todo.front(), Verdict::kFail, "the repair was stopped"}, context);
  return true;
}

bool Maintenance::advance(const Context& context) {
  if (!context.snapshot.settled() || !actions_) return false;
  auto& operations = context.record.operations;
  const auto before = operations;
  start_repairs(context);
  start_tests(context);
  for (auto& operation : operations) {
    if (operation.plan == Plan::kTest) advance_test(operation, context);
    if (operation.plan == Plan::kRepair) advance_repair(operation, context);
    if (operation.work.outcome) finish(operation);
  }
  if (before == operations) return false;
  std::erase_if(operations, [](const Operation& operation) { return operation.work.outcome.has_value(); });
  hold_targets(context.record);
  return true;
}

bool Maintenance::begin(Operation& operation, Step step, const Snapshot& snapshot) {
  if (operation.step != step || operation.running) return false;
  operation.running = operation.work.begun = true;
  operation.work.known_faults.clear();
  for (const auto& gpu : snapshot.gpus) {
    if (step != Step::kTest || !operation.targets.contains(gpu.id)) continue;
    for (const auto& fault : snapshot.faults_affecting(gpu))
      operation.work.known_faults.insert(fault.key(gpu.id.key));
  }
  return true;
}

void Maintenance::report(StepReport report, const Context& context) {
  const auto operation = std::ranges::find(context.record.operations, report.operation, &Operation::id);
  if (operation == context.record.operations.end() || operation->step != report.result.step) return;
  auto& work = operation->work;
  work.settings.merge(report.settings);
  if (report.result.step == Step::kTest) end_test(*operation, std::move(report.tests), context);
  if (operation->plan == Plan::kRepair) end_repair_step(*operation, std::move(report.result), context);
  if (report.not_tried) {
    work.reboot_may_help = false;
    std::erase_if(work.todo, [](Step step) { return step >= Step::kAttach; });
  }
  hold_targets(context.record);
}

Duration Maintenance::time_at_step(const Operation& operation, Instant now) {
  const auto results = operation.work.results.size();
  auto& reached = reached_.try_emplace(operation.id, results, now).first->second;
  if (reached.first != results) reached = {results, now};
  return std::chrono::floor<Duration>(now - reached.second);
}

void Maintenance::finish(const Operation& operation) {
  reached_.erase(operation.id);
  if (operation.gives_way()) return;
  auto finished = *finished_;
  if (finished.size() >= kMostFinished) finished.erase(finished.begin());
  finished.push_back(operation);
  finished.back().step.reset();
  finished_ = std::make_shared<std::vector<Operation>>(std::move(finished));
}

// The holds follow from the operations, so none can outlive its own.
void Maintenance::hold_targets(NodeRecord& record) {
  std::erase_if(record.holds, [](const Hold& hold) { return hold.holder.is_maintenance(); });
  for (const auto& operation : record.operations) {
    if (operation.is_response() || operation.gives_way()) continue;
    for (const auto& target : operation.targets) {
      record.holds.push_back(
          {.holder = {HolderKind::kOperation, fmt::format("{}-{}", name_of(operation.plan), operation.id)},
           .effect = needs_closed_gpus(operation.work) ? HoldEffect::kDetached : HoldEffect::kOutOfService,
           .target = target,
           .reason = why_held(operation, target),
           .since = operation.work.started});
    }
  }
}

void Maintenance::show(Snapshot& snapshot, Instant now) const {
  snapshot.finished = finished_;
  for (auto& gpu : snapshot.gpus) {
    const auto activity = activity_.find(gpu.id);
    gpu.under_test = activity != activity_.end() && activity->second.last_under_test != Instant() &&
                     now - activity->second.last_under_test < kTimeToForgetOurProcess;
  }
}

std::string describe_user(const GpuState& gpu) {
  if (!gpu.workloads.empty()) return gpu.workloads.begin()->holder() + " holds it";
  for (const auto& process : gpu.unowned_processes())
    return fmt::format("process {}{} is using it", process.pid,
                       process.name.empty() ? "" : " (" + process.name + ")");
  const auto hold = std::ranges::find(gpu.holds, HoldEffect::kInUse, &Hold::effect);
  return hold != gpu.holds.end() ? placement::describe(*hold) : "";
}

}  // namespace gputend

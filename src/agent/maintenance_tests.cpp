#include "agent/maintenance.h"
#include "health/judge.h"
#include "health/test_results.h"

// The part of Maintenance that starts tests, watches them and records their results.
namespace gputend {
namespace {

using namespace std::chrono_literals;

// For a failed job's processes to end, or a new card to give its first readings.
constexpr auto kPatienceBeforeTest = 1min;
// Jobs that fail at once, again and again, must not keep a GPU under test.
constexpr auto kGapAfterFailedJob = 1h;
// A workload that ends this soon after an Xid on its GPU counts as failed.
constexpr auto kXidBeforeEnd = 1min;

bool is_worked_on(const ComponentId& gpu, const std::vector<Operation>& operations) {
  return std::ranges::any_of(operations, [&](const Operation& operation) {
    return !operation.is_response() && operation.targets.contains(gpu);
  });
}

// A test's process opens every GPU, and a reset is refused while one is open.
bool is_reset_ahead(const std::vector<Operation>& operations) {
  return std::ranges::any_of(
      operations, [](const Operation& operation) { return operation.work.has_ahead(Step::kReset); });
}

bool is_reset_near(const std::vector<Operation>& operations) {
  return std::ranges::any_of(operations, [](const Operation& operation) {
    return operation.work.has_ahead(Step::kReset) && operation.work.todo.front() >= Step::kSaveSettings;
  });
}

// A withdrawn GPU may be tested, and so may one for which the site's command is running.
std::string why_not_testable(const GpuState& gpu, const Snapshot& snapshot) {
  if (snapshot.origin == Origin::kCaptured) return "a saved node cannot be tested";
  if (gpu.identity.vendor == Vendor::kOther) return "gputend has no test for this kind of accelerator";
  if (auto user = describe_user(gpu); !user.empty()) return user;
  if (!gpu.sample) return "it gives no readings: " + gpu.unread_because;
  return snapshot.knows_pods() ? "" : "the kubelet has not said whether a pod holds it";
}

TestReport not_tested(const Operation& operation, const std::string& gpu, const std::string& cause,
                      WallTime now) {
  return {gpu, now, operation.work.level.value(), {{.name = "start", .detail = cause}}};
}

// The faults that have opened since the test began, apart from an operator's.
std::vector<Fault> new_faults(const Work& work, const GpuState& gpu, const Snapshot& snapshot) {
  auto faults = snapshot.faults_affecting(gpu);
  std::erase_if(faults, [&](const Fault& fault) {
    return work.known_faults.contains(fault.key(gpu.id.key)) || blame_for(fault) == Blame::kOperator;
  });
  std::ranges::stable_sort(faults, std::greater(), &Fault::severity);
  return faults;
}

Check check_health(const std::vector<Fault>& faults) {
  if (faults.empty()) return {"health", Verdict::kPass, "no fault opened during the test"};
  const auto& fault = faults.front();
  const bool withdraws = fault.severity == Health::kUnhealthy;
  return {.name = "health",
          .outcome = withdraws ? Verdict::kFail : Verdict::kPass,
          .detail = fmt::format("{}{}{}: {}", withdraws ? "" : "a warning opened, ", fault.rule,
                                fault.injected ? " (injected)" : "", fault.detail),
          .injected = fault.injected};
}

bool is_injected(const TestReport& report) {
  return report.outcome() == Verdict::kFail && std::ranges::all_of(report.checks, [](const Check& check) {
           return check.outcome != Verdict::kFail || check.injected;
         });
}

std::string occasion_of(const Operation& operation) {
  constexpr std::array kOccasions = {"", "", " of a new card", " after a failed job", " of an idle GPU"};
  if (operation.plan == Plan::kRepair) return " in a repair";
  return kOccasions.at(static_cast<std::size_t>(operation.work.trigger));
}

}  // namespace

Operation Maintenance::make_test(const WorkRequest& request, const std::vector<ComponentId>& gpus,
                                 const Context& context) {
  auto operation = make(Plan::kTest, Trigger::kCommand, request.level, context.now);
  auto& work = operation.work;
  if (request.duration) work.seconds = std::chrono::duration<double>(*request.duration).count();
  for (const auto& id : gpus) {
    const auto& gpu = *context.snapshot.gpu(id);
    auto cause = why_not_testable(gpu, context.snapshot);
    for (const auto& hold : gpu.holds) {
      if (hold.holder.is_maintenance()) cause = hold.reason;
    }
    if (cause.empty()) operation.targets.insert(id);
    if (!cause.empty()) work.reports.push_back(not_tested(operation, id.key, cause, context.now.wall));
  }
  work.todo = {Step::kDrain, Step::kTest};
  if (operation.targets.empty()) work.outcome = Verdict::kUnknown;
  return operation;
}

void Maintenance::note_new_card(NodeRecord& record, const ComponentId& card, Now now) {
  if (!tests_.new_card) return;
  // Cards that come together are tested together, and so against each other.
  auto operation = std::ranges::find_if(record.operations, [](const Operation& other) {
    return other.work.trigger == Trigger::kNewCard && other.work.todo.size() > 1;
  });
  if (operation == record.operations.end()) {
    operation =
        record.operations.insert(operation, make(Plan::kTest, Trigger::kNewCard, tests_.new_card, now));
    operation->work.todo = {Step::kDrain, Step::kTest};
  }
  operation->targets.insert(card);
  hold_targets(record);
}

void Maintenance::note_failed_job(const std::string& job_id, const Context& context) {
  for (const auto& gpu : context.snapshot.gpus) {
    // A GPU that others share cannot be tested.
    if (gpu.workloads.size() == 1 && gpu.workloads.begin()->job_id == job_id)
      start_test(gpu, Trigger::kFailedJob, context);
  }
  hold_targets(context.record);
}

void Maintenance::start_tests(const Context& context) {
  const auto now = context.now.steady;
  for (const auto& gpu : context.snapshot.gpus) {
    auto& activity = activity_.try_emplace(gpu.id, Activity{.last_busy = now}).first->second;
    const bool ended = std::exchange(activity.had_workload, !gpu.workloads.empty()) && gpu.workloads.empty();
    if (ended && activity.last_xid != Instant() && now - activity.last_xid < kXidBeforeEnd)
      start_test(gpu, Trigger::kFailedJob, context);
    // Other users' requests may be waiting for more GPUs than are free.
    const bool wanted = !std::ranges::all_of(context.record.ledger.jobs, &JobRequest::granted);
    if (!gpu.holds.empty() || !gpu.sample || wanted) activity.last_busy = now;
    if (now > activity.last_busy && now - activity.last_busy >= tests_.idle_after)
      start_test(gpu, Trigger::kIdle, context);
  }
}

void Maintenance::start_test(const GpuState& gpu, Trigger trigger, const Context& context) {
  const auto& snapshot = context.snapshot;
  const bool idle = trigger == Trigger::kIdle;
  const auto level = idle ? tests_.when_idle : tests_.after_failed_job;
  if (!level || !snapshot.enforcing || snapshot.origin == Origin::kCaptured || !gpu.usable() ||
      gpu.identity.vendor == Vendor::kOther || snapshot.catalog->excluded.contains(gpu.index) ||
      is_worked_on(gpu.id, context.record.operations) || (idle && is_reset_ahead(context.record.operations)))
    return;
  const auto& last = context.health(gpu.id.key).service.last_test;
  if (last && context.now.wall - last->time < (idle ? tests_.idle_every : kGapAfterFailedJob)) return;
  auto operation = make(Plan::kTest, trigger, level, context.now);
  operation.targets = {gpu.id};
  operation.work.todo = {Step::kDrain, Step::kTest};
  context.record.operations.push_back(std::move(operation));
}

void Maintenance::advance_test(Operation& operation, const Context& context) {
  auto& work = operation.work;
  // Nobody is there to ask for a new card's test again.
  if (work.begun && !operation.running && work.trigger == Trigger::kNewCard && work.stopped.empty() &&
      ++work.interruptions <= kMostInterruptions) {
    work.begun = false;
    work.todo = {Step::kDrain, Step::kTest};
  }
  if (work.begun && !operation.running) {
    for (const auto& target : operation.targets)
      work.stopped.try_emplace(target.key, "the agent stopped during the test");
    end_test(operation, {}, context);
  }
  if (!work.todo.empty() && work.todo.front() == Step::kDrain && await_free_gpus(operation, context))
    work.todo = {Step::kTest};
  if (work.todo.empty() || operation.targets.empty()) {
    work.outcome = Verdict::kPass;
    for (const auto& report : work.reports) {
      work.outcome = std::max(*work.outcome, report.outcome());
      if (work.trigger == Trigger::kNewCard) warn_if_untested(report, context);
    }
    return;
  }
  operation.step = work.todo.front();
  watch_test(operation, context);
  for (const auto& target : operation.targets) {
    if (operation.step == Step::kTest) activity_[target].last_under_test = context.now.steady;
  }
}

// Leaves out the GPUs that cannot be tested, and returns whether the rest can be now.
bool Maintenance::await_free_gpus(Operation& operation, const Context& context) {
  auto& work = operation.work;
  const auto& snapshot = context.snapshot;
  const bool patient = time_at_step(operation, context.now.steady) < kPatienceBeforeTest;
  work.waiting_for.clear();
  if (is_reset_near(context.record.operations) && work.stopped.empty()) {
    work.waiting_for = "the reset of another GPU";
    return false;
  }
  std::erase_if(operation.targets, [&](const ComponentId& id) {
    const auto* const gpu = snapshot.gpu(id);
    // A card that is in use, or not ours to give out, was only new to this agent's memory.
    if (gpu == nullptr || (work.trigger == Trigger::kNewCard &&
                           (!describe_user(*gpu).empty() || snapshot.catalog->excluded.contains(gpu->index))))
      return true;
    auto cause = why_not_testable(*gpu, snapshot);
    for (const auto& other : context.record.operations) {
      if (other.gives_way() && other.id != operation.id && other.targets.contains(id))
        cause = "it is being tested";
    }
    const bool stopped = work.stopped.contains(id.key);
    if (cause.empty() && !stopped) return false;
    if (patient && !stopped) {
      work.waiting_for = gpu->name + ": " + cause;
      return false;
    }
    work.reports.push_back(
        not_tested(operation, id.key, stopped ? work.stopped.at(id.key) : cause, context.now.wall));
    return true;
  });
  return work.waiting_for.empty();
}

void Maintenance::watch_test(Operation& operation, const Context& context) {
  auto& work = operation.work;
  for (const auto& gpu : context.snapshot.gpus) {
    if (!operation.targets.contains(gpu.id)) continue;
    const auto stop = [&](const std::string& why) {
      work.stopped.try_emplace(gpu.id.key, "it was stopped: " + why);
    };
    if (operation.gives_way() && !gpu.holds.empty()) stop("the GPU is wanted");
    if (operation.gives_way() && is_reset_ahead(context.record.operations)) stop("a GPU is to be reset");
    if (operation.step != Step::kTest) continue;
    if (const auto user = describe_user(gpu); !user.empty()) stop(user);
    if (std::ranges::count(gpu.holds, HoldEffect::kDetached, &Hold::effect) > 0) stop("the GPU is detached");
    if (!operation.running) continue;
    const auto faults = new_faults(work, gpu, context.snapshot);
    if (!faults.empty() && faults.front().severity == Health::kUnhealthy) stop("a fault opened");
  }
}

// A target without a report was stopped before it began.
void Maintenance::end_test(Operation& operation, std::vector<TestReport> reports, const Context& context) {
  auto& work = operation.work;
  for (const auto& target : operation.targets) {
    if (std::ranges::count(reports, target.key, &TestReport::gpu) == 0)
      reports.push_back(not_tested(operation, target.key, work.stopped[target.key], context.now.wall));
  }
  for (auto& report : reports) {
    report.time = context.now.wall;
    for (auto& check : report.checks) {
      if (check.detail == "it was stopped" && work.stopped.contains(report.gpu))
        check.detail = work.stopped.at(report.gpu);
    }
    const auto* const gpu = context.gpu(report.gpu);
    if (gpu == nullptr) continue;
    if (context.health(report.gpu).drill.corrupt) {
      report.checks.push_back({.name = "drill",
                               .outcome = Verdict::kFail,
                               .detail = "wrong data is injected",
                               .symptom = Symptom::kWrongData,
                               .injected = true});
    }
    if (operation.running) report.checks.push_back(check_health(new_faults(work, *gpu, context.snapshot)));
  }
  // A test that has given way is simply made again later.
  if (operation.gives_way() && !work.stopped.empty())
    std::erase_if(reports, [](const TestReport& report) { return report.outcome() != Verdict::kFail; });
  judge_tests(reports, context.record, context.snapshot, context.policy, context.now);
  for (auto& report : reports) {
    context.history.add({.kind = HistoryKind::kTest,
                         .component = {ComponentKind::kGpu, report.gpu},
                         .detail = fmt::format("{} test{}: {}", name_of(report.level), occasion_of(operation),
                                               report.summary()),
                         .injected = is_injected(report),
                         .by = work.by,
                         .outcome = report.outcome()},
                        context.now);
    if (report.gpu == work.subject) work.failed_by_drill = is_injected(report);
    std::erase_if(work.reports, [&](const TestReport& earlier) { return earlier.gpu == report.gpu; });
    work.reports.push_back(std::move(report));
  }
  work.stopped.clear();
  work.known_faults.clear();
  if (operation.plan != Plan::kTest) return;
  work.todo.clear();
  work.begun = operation.running = false;
}

void Maintenance::warn_if_untested(const TestReport& report, const Context& context) {
  if (report.outcome() != Verdict::kUnknown) return;
  Findings(context.health(report.gpu), nullptr, context.policy, context.now, /*injected=*/false)
      .present(Rule::kTestUnknown, {.detail = report.summary()});
}

}  // namespace gputend

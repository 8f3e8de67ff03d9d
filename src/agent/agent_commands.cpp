#include "agent/agent.h"

namespace gputend {
// The part of Agent that takes other threads' changes to its own thread.
namespace {

constexpr auto kTimeToGiveWay = std::chrono::seconds(3);
constexpr auto kPatienceBeforeStep = std::chrono::seconds(60);
constexpr auto kPatienceForHarmlessStep = std::chrono::seconds(2);
constexpr auto kPauseBetweenLooks = std::chrono::milliseconds(20);

// A GPU whose test was stopped for a fault, or by hand, is no job's concern.
bool is_test_giving_way(const Snapshot& snapshot) {
  return std::ranges::any_of(snapshot.operations, [&](const Operation& operation) {
    const auto is_wanted = [&](const GpuState& gpu) {
      return operation.work.stopped.contains(gpu.id.key) && (operation.gives_way() || !gpu.workloads.empty());
    };
    return operation.running && std::ranges::any_of(snapshot.gpus, is_wanted);
  });
}

}  // namespace

template <class Action>
std::invoke_result_t<Action> Agent::call(const Action& action) {
  std::invoke_result_t<Action> result;
  GPUTEND_TRY(mailbox_.call([&] { result = action(); }));
  return result;
}

void Agent::post(std::function<void()> action) {
  mailbox_.post([this, action = std::move(action)] {
    action();
    publish();
  });
}

void Agent::publish_ledger() {
  if (node_.ledger_has_changed()) publish();
}

void Agent::configure(Duration interval, const HealthPolicy& policy, const PlacementSettings& placement,
                      const TestSettings& tests) {
  static_cast<void>(mailbox_.call([&] {
    interval_ = interval;
    hurry_until_ = Clock::now() + kTimeToRelease;
    step_due_ = true;
    node_.configure(interval, policy, Clock::now());
    node_.configure(tests);
    planner_.configure(placement);
    for (const auto& source : parts_.sources) {
      source->set_interval(interval);
      source->declare(placement.accelerators);
    }
    publish();
  }));
}

Result<Agent::DebugState> Agent::debug_state() {
  return call([&]() -> Result<DebugState> {
    return DebugState{*snapshot(), node_.record_for_capture(), node_.policy(), planner_.settings()};
  });
}

Result<std::optional<int>> Agent::change(const Change& change) {
  auto index = call([&] {
    auto outcome = node_.change(change, read_clocks());
    publish();
    step_due_ = true;
    return outcome;
  });
  if (!index || change.verb != Verb::kDetach) return index;

  const auto latest = snapshot();
  const auto* const gpu = latest->gpu(index->value_or(-1));
  const auto released = await_release(gpu != nullptr ? std::optional(gpu->identity.vendor) : std::nullopt);
  if (released) return index;
  if (released.error().code == EAGAIN) return Failure(released.error());
  return fail("{}, so a reset may fail; what was detached stays withdrawn until `attach`",
              released.error().message);
}

Result<> Agent::await_release(std::optional<Vendor> vendor) {
  for (const auto deadline = Clock::now() + kTimeToRelease; Clock::now() < deadline;
       std::this_thread::sleep_for(kPauseBetweenLooks)) {
    const auto open = call([&]() -> Result<bool> { return is_releasing(vendor); });
    GPUTEND_TRY(open);
    if (!*open) return {};
  }
  return fail("a process that reads the driver is stuck in it and cannot be ended");
}

Result<> Agent::acquire(const HoldRequest& request) {
  auto outcome = call([&] {
    auto taken = node_.acquire(request, *snapshot_, read_clocks());
    if (taken) publish();
    return taken;
  });
  if (outcome && !snapshot()->operations.empty()) await_stopped_tests();
  return outcome;
}

void Agent::set_claims(std::vector<HoldRequest> claims) {
  post([this, claims = std::move(claims)] { node_.set_claims(claims, *snapshot_, read_clocks()); });
  // The change is waited for, but unlike a call it is not given up if the agent has stalled.
  static_cast<void>(mailbox_.call([] {}));
}

void Agent::report_kubelet(KubeletReport report) {
  post([this, report = std::move(report)] { node_.apply(report, *snapshot_, read_clocks()); });
}

void Agent::set_jobs(Workloads jobs) {
  mailbox_.post([this, jobs = std::move(jobs)] {
    if (node_.set_jobs(jobs)) publish();
  });
}

Result<JobStatus> Agent::ask_for_job(const JobRequest& request, const std::vector<std::string>& named_gpus) {
  auto outcome = call([&] {
    node_.revoke_if_stale(request, *snapshot_, read_clocks());
    publish_ledger();
    auto status = node_.ask_for_job(request, named_gpus, *snapshot_, read_clocks());
    publish_ledger();
    return status;
  });
  if (outcome && !outcome->holds.empty() && !snapshot()->operations.empty()) await_stopped_tests();
  return outcome;
}

Result<std::size_t> Agent::release_job(const std::string& job_id, std::optional<std::uint32_t> user) {
  return call([&] {
    auto released = node_.release_job(job_id, user, read_clocks());
    publish_ledger();
    return released;
  });
}

Result<> Agent::stop_job(const JobRequest& job, JobState reason) {
  return mailbox_.call([&] {
    node_.stop_job(job, reason);
    publish_ledger();
  });
}

void Agent::note_job_exit(const std::string& job_id, std::optional<int> exit_status) {
  mailbox_.post([this, job_id, exit_status] { jobs_.note_exit(job_id, exit_status); });
}

Result<std::vector<JobRecord>> Agent::find_jobs(const JobQuery& query) {
  auto recent = call([&]() -> Result<std::vector<JobRecord>> { return jobs_.find(query); });
  GPUTEND_TRY(recent);
  const bool is_enough = !query.id.empty() && query.limit == 1 && !recent->empty();
  auto stored = parts_.job_archive && !is_enough ? parts_.job_archive->find(query) : std::vector<JobRecord>();
  GPUTEND_TRY(stored);
  return overlay(std::move(*recent), std::move(*stored), query);
}

void Agent::set_pod_labels(PodLabels labels) {
  post([this, labels = std::make_shared<const PodLabels>(std::move(labels))] { pod_labels_ = labels; });
}

Result<> Agent::pass_on_jobs(const Successors& successors) {
  return mailbox_.call([&] {
    node_.pass_on_jobs(successors, read_clocks());
    publish_ledger();
  });
}

Result<> Agent::remember_compute_mode(const std::string& uuid, std::optional<int> mode) {
  return mailbox_.call([&] {
    node_.remember_compute_mode(uuid, mode);
    publish();
  });
}

void Agent::configure_actions(const ActionSettings& settings) {
  post([this, settings] { node_.configure(settings); });
}

Result<StepStart> Agent::begin_step(std::int64_t operation, Step step) {
  const auto begun = call([&]() -> Result<bool> {
    const bool due = node_.begin_step(operation, step, *snapshot_, read_clocks());
    publish();
    return due;
  });
  GPUTEND_TRY(begun);
  if (!*begun) return StepStart::kNotDue;
  std::optional<StepStart> start;
  const auto patience = step == Step::kTest ? kPatienceForHarmlessStep : kPatienceBeforeStep;
  for (const auto deadline = Clock::now() + patience; Clock::now() < deadline;
       std::this_thread::sleep_for(kPauseBetweenLooks)) {
    const auto durable = call([&]() -> Result<bool> { return make_durable(start); });
    if (mailbox_.is_closed()) return fail("the agent is stopping");
    if (durable.value_or(false)) break;
  }
  return start.value_or(StepStart::kNotStored);
}

// Takes the next part of saving and syncing, if the disk is free for it, and sets `start` once the saving has
// ended. True when nothing is left to do.
bool Agent::make_durable(std::optional<StepStart>& start) {
  auto& store = parts_.store;
  if (!store) return true;
  if (!start && store->await_idle({})) {
    next_save_attempt_ = {};
    publish();
    if (!store->await_idle({})) return false;
    start = saved_ ? StepStart::kStored : StepStart::kNotStored;
    store->sync();
  }
  return start && store->await_idle({});
}

void Agent::finish_step(std::int64_t operation) {
  post([this, operation] { node_.finish_step(operation); });
}

Result<> Agent::give_up_evicting(std::int64_t operation) {
  return mailbox_.call([&] {
    node_.give_up_evicting(operation);
    publish();
  });
}

Result<> Agent::note_evicted(const std::string& pod) {
  return mailbox_.call([&] {
    node_.note_evicted(pod);
    publish();
  });
}

Result<std::int64_t> Agent::request_work(const WorkRequest& request) {
  return call([&] {
    auto id = node_.request_work(request, *snapshot_, read_clocks());
    publish();
    return id;
  });
}

Result<bool> Agent::cancel_work(std::int64_t operation, const std::set<int>& gpus) {
  return call([&]() -> Result<bool> {
    const bool cancelled = node_.cancel_work(operation, gpus, *snapshot_, read_clocks());
    publish();
    return cancelled;
  });
}

void Agent::report_step(StepReport report) {
  post([this, report = std::move(report)] { node_.report_step(report, *snapshot_, read_clocks()); });
}

void Agent::note_failed_job(const std::string& job_id) {
  post([this, job_id] { node_.note_failed_job(job_id, *snapshot_, read_clocks()); });
}

// A test has most of its GPU's memory until its process has ended.
void Agent::await_stopped_tests() {
  static_cast<void>(mailbox_.call([] {}));  // What this thread has posted may be what stops one.
  for (const auto deadline = Clock::now() + kTimeToGiveWay; Clock::now() < deadline;
       std::this_thread::sleep_for(kPauseBetweenLooks)) {
    if (!is_test_giving_way(*snapshot())) return;
  }
}

void Agent::count_action(const std::string& action, const std::string& outcome) {
  post([this, action, outcome] { ++actions_[{action, outcome}]; });
}

void Agent::report_problem(const std::string& part, const std::string& message) {
  mailbox_.post([this, part, message] {
    if (set_problem(part, message)) publish();
  });
}

}  // namespace gputend

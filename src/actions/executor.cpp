#include "actions/executor.h"

#include <cerrno>

#include "actions/command_input.h"
#include "actions/site_command.h"
#include "health/actionable.h"
#include "health/repair_plan.h"
#include "health/rules.h"

namespace gputend::actions {

using namespace std::chrono_literals;
using enum Switch;

// A command that reboots, for a fault that no reboot fixes, must not keep the node cycling.
constexpr int kMostBootsWithCommand = 3;

Executor::Executor(AgentApi& agent, std::unique_ptr<ClusterApi> cluster, std::string node_name,
                   const ActionSettings& settings)
    : agent_(agent), cluster_(std::move(cluster)), node_name_(std::move(node_name)) {
  configure(settings);
  subscription_ = agent_.on_change(worker_);
  if (cluster_) node_subscription_ = cluster_->on_change(worker_);
  worker_.start([this](const std::stop_token& stop) { return round(stop); });
}

void Executor::configure(const ActionSettings& settings) {
  // Without a cluster there are no pods to evict or to wait for.
  auto possible = settings;
  if (!cluster_) possible.evict = kOff;
  agent_.configure_actions(possible);
  const std::scoped_lock lock(mutex_);
  configured_ = settings;
  worker_.wake();
}

Duration Executor::round(const std::stop_token& stop) {
  {
    const std::scoped_lock lock(mutex_);
    settings_ = configured_;
  }
  const auto snapshot = agent_.snapshot();
  if (!snapshot->settled()) return 1h;
  if (Clock::now() < next_attempt_) return time_until(next_attempt_);
  if (cluster_) cluster_->stop_on(stop);

  reporter_.forget_all_but(snapshot->operations);
  const bool has_faults = std::ranges::any_of(snapshot->operations, &Operation::is_about_faults);
  auto outcome = keep_taint(has_faults);
  // The taint comes first, so that an evicted pod does not return to this node. But nodes that wait for their
  // parts may hold every turn to be tainted for weeks.
  if (outcome || outcome.error().code == EBUSY) {
    if (auto taken = take_steps(*snapshot, stop); !taken) outcome = std::move(taken);
  }
  // While a fault lasts, the action Lease is left to run out, which spaces the nodes that act.
  if (outcome && !has_faults)
    outcome = action_lease_.release(
        settings_.evict == kOn || settings_.command == kOn || settings_.repair == kOn, settings_);
  // The Node's writer reports it if events cannot be posted.
  const bool posted = !cluster_ || cluster_->post_notices().has_value();

  auto problem = evictor_.obstacle();
  // With every action off, all that can fail is looking for a taint that an earlier run left.
  if (!outcome && settings_.any()) problem = outcome.error().message;
  agent_.report_problem("actions", problem.empty() ? standing_problem(*snapshot) : problem);
  if (!outcome && cluster_) {
    next_attempt_ = Clock::now() + cluster_->retry_delay();
    return time_until(next_attempt_);
  }
  if (!has_faults && posted && settings_.command == kOff) return 1h;
  return std::min<Duration>({settings_.lease_duration / 3, 30s, evictor_.time_to_next_attempt()});
}

Result<> Executor::take_steps(const Snapshot& snapshot, const std::stop_token& stop) {
  for (const auto& operation : snapshot.operations) {
    if (operation.is_response()) describe(operation, snapshot);
  }
  evictor_.run(snapshot, settings_, stop);
  for (const auto& operation : snapshot.operations) GPUTEND_TRY(lease_for_repair(operation));
  for (const auto& operation : snapshot.operations) {
    if (operation.step == Step::kCommand && !operation.running && !stop.stop_requested())
      GPUTEND_TRY(run_command(operation.id, stop));
  }
  return {};
}

// A repair that started by itself has the action Lease while it touches the GPUs, and not while it waits.
Result<> Executor::lease_for_repair(const Operation& operation) {
  if (operation.work.trigger != Trigger::kFault || !operation.step) return {};
  if (*operation.step > Step::kLease && *operation.step < Step::kBoot && !operation.work.rebooted)
    return action_lease_.acquire(settings_.max_nodes, settings_);
  if (operation.step != Step::kLease) return {};
  GPUTEND_TRY(action_lease_.acquire_afresh(settings_.max_nodes, settings_));
  agent_.report_step(
      {.operation = operation.id,
       .result = {Step::kLease, cluster_ ? Verdict::kPass : Verdict::kSkipped,
                  cluster_ ? "" : "outside Kubernetes, nothing caps how many nodes repair at once"}});
  return {};
}

Result<> Executor::run_command(std::int64_t id, const std::stop_token& stop) {
  // An earlier command of this round may have taken long, or fixed the fault.
  const auto snapshot = agent_.snapshot();
  const auto operation = std::ranges::find(snapshot->operations, id, &Operation::id);
  if (operation == snapshot->operations.end() || operation->step != Step::kCommand ||
      settings_.command != kOn)
    return {};
  const auto faults = faults_of(*operation, *snapshot);
  if (faults.empty()) return {};
  if (snapshot->earlier_boots_with_command >= kMostBootsWithCommand)
    return fail("the command is not run again: it has run in {} boots in the last day",
                snapshot->earlier_boots_with_command);
  // A program that is missing must not use up the incident's one run.
  const auto& program = settings_.program.front();
  GPUTEND_TRY(check_program(program));
  GPUTEND_TRY(action_lease_.acquire_afresh(settings_.max_nodes, settings_));

  const auto begun = agent_.begin_step(id, Step::kCommand);
  GPUTEND_TRY(begun);
  if (*begun == StepStart::kNotDue) return {};
  reporter_.tell(*operation, *snapshot, "GPUCommandStarted", "running " + program);
  if (cluster_)
    static_cast<void>(cluster_->post_notices());  // Now, since the command may shut the node down.
  const auto outcome = run_site_command(settings_.program, command_input(faults, *snapshot, node_name_),
                                        settings_.command_timeout, stop);
  agent_.finish_step(id);
  reporter_.tell(*operation, *snapshot, outcome ? "GPUCommandSucceeded" : "GPUCommandFailed",
                 outcome ? "ran " + program : outcome.error().message);
  agent_.report_problem("command", outcome ? "" : outcome.error().message);
  agent_.count_action("command", outcome ? "done" : "failed");
  return {};
}

Result<> Executor::keep_taint(bool has_faults) {
  if (!cluster_) return {};
  if (settings_.taint == kOn && has_faults) {
    GPUTEND_TRY(taint_lease_.acquire(settings_.max_tainted_nodes.value_or(settings_.max_nodes), settings_));
    return set_taint(true);
  }
  GPUTEND_TRY(set_taint(false));
  return taint_lease_.release(settings_.taint == kOn, settings_);
}

Result<> Executor::set_taint(bool wanted) {
  const auto changed = cluster_->set_taint(wanted);
  GPUTEND_TRY(changed);
  const bool again = std::exchange(tainted_, wanted);
  if (!*changed) return {};
  if (!wanted) {
    reporter_.tell("GPUNodeUntainted", "untainted the node", /*warning=*/false);
    return {};
  }
  reporter_.tell("GPUNodeTainted",
                 again ? "tainted the node again, since its GPUs still have faults" : "tainted the node",
                 /*warning=*/true);
  agent_.count_action("taint", "done");
  // This keeps us from racing a controller that removes the taint.
  if (again) next_attempt_ = Clock::now() + 5s;
  return {};
}

void Executor::describe(const Operation& operation, const Snapshot& snapshot) {
  const auto rehearse = [&](const char* action, const std::string& what) {
    if (reporter_.tell(operation, snapshot, "GPUActionDryRun", "dry run: would " + what))
      agent_.count_action(action, "dry-run");
  };
  if (cluster_ && settings_.taint == kDryRun) rehearse("taint", "taint the node");
  if (operation.step == Step::kWait) {
    if (settings_.evict == kOn || settings_.command == kOn || settings_.repair == kOn)
      reporter_.tell(operation, snapshot, "GPUActionPending",
                     "will act in " + format_duration(settings_.hold));
    return;
  }
  for (const auto& [name, workload] : holders_of(operation, snapshot)) {
    if (operation.step == Step::kDrain)
      reporter_.tell(operation, snapshot, "GPUDraining", "awaiting the end of " + name);
    if (cluster_ && settings_.evict == kDryRun && !workload->pod.empty()) rehearse("evict", "evict " + name);
  }
  for (const auto* gpu :
       settings_.repair != kOff ? gpus_to_repair(operation, snapshot) : std::vector<const GpuState*>()) {
    if (has_rule(gpu->faults, Rule::kUnderRepair)) continue;
    const auto plan = plan_repair(*gpu, snapshot, settings_, Trigger::kFault, wall_now());
    if (!plan) {
      reporter_.tell(operation, snapshot, "GPURepairRefused",
                     fmt::format("will not repair {} ({})", gpu->name, plan.error().message));
    } else if (settings_.repair == kDryRun) {
      rehearse("repair",
               plan->no_reset.empty() ? "reset " + count_of(plan->gpus.size(), "GPU") : "ask for a reboot");
    }
  }
  if (!operation.step && settings_.command == kDryRun)
    rehearse("command", "run " + settings_.program.front());
}

std::string Executor::standing_problem(const Snapshot& snapshot) const {
  if (!cluster_ && settings_.taint != kOff) return "taint needs `serve --kubernetes`";
  if (!cluster_ && settings_.evict != kOff) return "evict needs `serve --kubernetes`";
  if (settings_.command != kOff) {
    if (const auto found = check_program(settings_.program.front()); !found) return found.error().message;
  }
  for (const auto* program : {&settings_.before_reset, &settings_.after_reset, &settings_.reboot_program}) {
    if (const auto found = program->empty() ? Result<>() : check_program(program->front()); !found)
      return found.error().message;
  }
  for (const auto& operation : snapshot.operations) {
    if (operation.step != Step::kDrain || operation.plan == Plan::kTest) continue;
    if (snapshot.kubelet.silent && may_have_pod_to_evict(operation, snapshot))
      return "cannot evict: the kubelet does not say which pods hold the GPUs";
    if (!operation.done.contains(Step::kEvict)) continue;
    if (const auto pods = pods_to_evict(operation, snapshot); !pods.empty())
      return fmt::format("gave up evicting {}, and will go on when it has ended", pods.begin()->first);
  }
  return "";
}

}  // namespace gputend::actions

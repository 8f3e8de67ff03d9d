#pragma once

#include "agent/history_log.h"
#include "model/action_settings.h"
#include "model/policy.h"
#include "model/record.h"
#include "model/snapshot.h"

namespace gputend {

// Starts, advances and ends the operations that test and repair GPUs. It takes the steps that only wait, and
// says which other step is due. actions::StepRunner takes those, apart from `evict` and `lease`, which are
// the Executor's.
class Maintenance {
 public:
  // What a method may read and change. The snapshot has its catalog, and shows the record as it is.
  struct Context {
    NodeRecord& record;
    HistoryLog& history;
    const HealthPolicy& policy;
    const Snapshot& snapshot;
    Now now;

    const GpuState* gpu(const std::string& id) const { return snapshot.gpu({ComponentKind::kGpu, id}); }
    HealthRecord& health(const std::string& id) const { return record.health[{ComponentKind::kGpu, id}]; }
  };

  // Resumes the operations that the last run left, and holds their GPUs again.
  Maintenance(NodeRecord& record, TestSettings tests);

  void configure(const TestSettings& tests) { tests_ = tests; }
  // No repair starts or moves before this has been called.
  void configure(const ActionSettings& actions) { actions_ = actions; }

  // Gives the operation's id. One that cannot start is among the finished ones at once, with the reason.
  Result<std::int64_t> request(const WorkRequest& request, const std::vector<ComponentId>& gpus,
                               const Context& context);
  // Ends a test early, or a repair that is only waiting. False if it is too late for that. Given `gpus`, the
  // test goes on with its others.
  bool cancel(std::int64_t id, const std::set<int>& gpus, const Context& context);
  // A new card is held back from this call on.
  void note_new_card(NodeRecord& record, const ComponentId& card, Now now);
  // Call it while the job still holds its GPUs.
  void note_failed_job(const std::string& job_id, const Context& context);
  void note_xid(const ComponentId& gpu, Instant now) {
    activity_.try_emplace(gpu, Activity{.last_busy = now}).first->second.last_xid = now;
  }

  // Returns whether the record has changed.
  bool advance(const Context& context);
  // Records that the step is about to be taken. False if it is no longer due.
  static bool begin(Operation& operation, Step step, const Snapshot& snapshot);
  void report(StepReport report, const Context& context);

  // Adds what only this class knows.
  void show(Snapshot& snapshot, Instant now) const;

 private:
  // A step that keeps taking the agent or the machine down must not be taken for ever.
  static constexpr int kMostInterruptions = 3;

  struct Activity {
    Instant last_busy;
    Instant last_xid;
    Instant last_under_test;
    bool had_workload = false;
  };

  Operation make(Plan plan, Trigger trigger, std::optional<TestLevel> level, Now now);
  // For how long the operation has been at its first remaining step. A restart begins that again.
  Duration time_at_step(const Operation& operation, Instant now);
  void finish(const Operation& operation);
  static void hold_targets(NodeRecord& record);

  // In maintenance_tests.cpp.
  Operation make_test(const WorkRequest& request, const std::vector<ComponentId>& gpus,
                      const Context& context);
  void start_tests(const Context& context);
  void start_test(const GpuState& gpu, Trigger trigger, const Context& context);
  void advance_test(Operation& operation, const Context& context);
  bool await_free_gpus(Operation& operation, const Context& context);
  static void watch_test(Operation& operation, const Context& context);
  static void end_test(Operation& operation, std::vector<TestReport> reports, const Context& context);
  static void warn_if_untested(const TestReport& report, const Context& context);

  // In maintenance_repairs.cpp.
  Operation make_repair(const GpuState& gpu, Trigger trigger, const Context& context);
  void resume_repairs(const Context& context);
  void start_repairs(const Context& context);
  void advance_repair(Operation& operation, const Context& context);
  std::optional<StepResult> await(Operation& operation, const Context& context);
  std::optional<StepResult> await_answer(Operation& operation, const Context& context);
  std::optional<StepResult> await_boot(Operation& operation, const Context& context);
  void end_repair_step(Operation& operation, StepResult result, const Context& context);
  void plan_reboot(Operation& operation, const Context& context) const;
  void plan_after_boot(Work& work) const;
  static void end_repair(Operation& operation, const Context& context);

  TestSettings tests_;
  std::optional<ActionSettings> actions_;
  std::int64_t last_id_ = 0;
  std::map<std::int64_t, std::pair<std::size_t, Instant>> reached_;  // with how many results, and when
  std::map<ComponentId, Activity> activity_;
  std::shared_ptr<const std::vector<Operation>> finished_ = std::make_shared<std::vector<Operation>>();
};

// The first hold of a pod, job or process, in words. It is empty if there is none.
std::string describe_user(const GpuState& gpu);

}  // namespace gputend

#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>

#include "agent/agent_api.h"
#include "agent/job_archive.h"
#include "agent/job_recorder.h"
#include "agent/mailbox.h"
#include "agent/node.h"
#include "agent/planner.h"
#include "agent/state_writer.h"
#include "sources/host_source.h"
#include "sources/kernel_log/event_log.h"
#include "sources/source.h"

namespace gputend {

// Feeds the sources' reports to the Node, stores what must last and publishes snapshots. Only the thread that
// made it runs it and changes its state. Other threads send their changes through its mailbox.
class Agent final : public AgentApi {
 public:
  struct Parts {
    std::vector<std::unique_ptr<Source>> sources;
    TopologySource topology_source;
    std::unique_ptr<EventLog> kernel_log;   // may be null
    std::unique_ptr<HostSource> host;       // may be null
    std::optional<StateWriter> store;       // without one nothing is kept
    std::optional<JobArchive> job_archive;  // without one only the latest jobs are known
    JobStore::Remembered jobs;
    std::string node_name;
  };
  Agent(const NodeSettings& settings, const PlacementSettings& placement, Parts parts,
        StoredState remembered);

  // Each of these runs the agent on the calling thread.
  void run_until_settled(Instant deadline);
  void run_until_readable(int fd);
  void run_until(Instant deadline);

  // From now on, a snapshot that the agent has failed to replace for 10 s is given out without its readings.
  void expire_snapshots();

  // Stores what was allowed to wait. After this, other threads' changes fail.
  void stop();

  void configure(Duration interval, const HealthPolicy& policy, const PlacementSettings& placement,
                 const TestSettings& tests);

  // The snapshot, and what it was made from.
  struct DebugState {
    Snapshot snapshot;
    NodeRecord record;
    HealthPolicy policy;
    PlacementSettings placement;
  };
  Result<DebugState> debug_state();

  std::shared_ptr<const Snapshot> snapshot() const override;
  Subscription on_change(Worker& worker) override;
  Result<std::optional<int>> change(const Change& change) override;
  Result<> acquire(const HoldRequest& request) override;
  void set_claims(std::vector<HoldRequest> claims) override;
  void report_kubelet(KubeletReport report) override;
  void set_jobs(Workloads jobs) override;
  Result<JobStatus> ask_for_job(const JobRequest& request,
                                const std::vector<std::string>& named_gpus) override;
  Result<std::size_t> release_job(const std::string& job_id, std::optional<std::uint32_t> user) override;
  Result<> stop_job(const JobRequest& job, JobState reason) override;
  void note_job_exit(const std::string& job_id, std::optional<int> exit_status) override;
  Result<std::vector<JobRecord>> find_jobs(const JobQuery& query) override;
  void set_pod_labels(PodLabels labels) override;
  Result<> pass_on_jobs(const Successors& successors) override;
  Result<> remember_compute_mode(const std::string& uuid, std::optional<int> mode) override;
  void configure_actions(const ActionSettings& settings) override;
  Result<StepStart> begin_step(std::int64_t operation, Step step) override;
  void finish_step(std::int64_t operation) override;
  Result<> give_up_evicting(std::int64_t operation) override;
  Result<> note_evicted(const std::string& pod) override;
  void count_action(const std::string& action, const std::string& outcome) override;
  Result<std::int64_t> request_work(const WorkRequest& request) override;
  Result<bool> cancel_work(std::int64_t operation, const std::set<int>& gpus) override;
  void report_step(StepReport report) override;
  void note_failed_job(const std::string& job_id) override;
  Result<> await_release(std::optional<Vendor> vendor) override;
  void await_stopped_tests() override;
  void report_problem(const std::string& part, const std::string& message) override;

 private:
  // False if `stop_fd` became readable.
  bool wait(Duration limit, int stop_fd);
  // Gives the longest time to wait before the next.
  Duration step();

  // Runs `action` on the agent's thread, and gives its Result.
  template <class Action>
  std::invoke_result_t<Action> call(const Action& action);
  // Runs `action` on the agent's thread later, and then publishes.
  void post(std::function<void()> action);
  void publish_ledger();
  bool make_durable(std::optional<StepStart>& start);

  void read_kernel_log(Now now);
  Snapshot judge(Now now);

  void publish();
  bool make_snapshot(Snapshot& next, const Snapshot& previous, Now now);
  void detach_sources();
  void save(const Snapshot& snapshot);
  void save_jobs(bool all_running);
  bool set_problem(const std::string& part, const std::string& message);
  bool is_releasing(std::optional<Vendor> vendor = std::nullopt) const;

  static constexpr auto kTimeToRelease = std::chrono::seconds(8);

  Mailbox mailbox_;
  bool step_due_ = false;  // a command has changed what the sources are to do
  Duration interval_;
  Parts parts_;
  Node node_;
  Planner planner_;
  std::map<Vendor, Detached> detached_;  // as the sources have been told
  JobRecorder jobs_;
  std::shared_ptr<const PodLabels> pod_labels_;
  std::map<std::string, std::string> problems_;
  decltype(Snapshot::actions) actions_;

  // The log is read once its events can be matched with GPUs, and no GPU is offered before it has been.
  enum class LogState : std::uint8_t { kWaiting, kCatchingUp, kFollowing };
  LogState log_state_ = LogState::kWaiting;

  std::optional<NodeRecord> saved_;
  std::shared_ptr<const Journal> saved_journal_;
  std::shared_ptr<const History> saved_history_;
  std::string stored_cursor_;
  Instant next_events_save_;
  Instant next_save_attempt_;
  Instant hurry_until_;  // while a reader is expected to end

  // Other threads share what follows. Nothing that can wait is done under this lock.
  mutable std::mutex snapshot_mutex_;
  std::list<Worker*> listeners_;
  std::shared_ptr<const Snapshot> snapshot_ = std::make_shared<Snapshot>();
  bool snapshots_expire_ = false;
  mutable std::shared_ptr<const Snapshot> expired_;  // made from snapshot_, once it is too old
};

}  // namespace gputend

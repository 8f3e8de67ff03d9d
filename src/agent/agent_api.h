#pragma once

#include <memory>

#include "base/result.h"
#include "base/worker.h"
#include "model/action_settings.h"
#include "model/change.h"
#include "model/snapshot.h"

namespace gputend {

// The agent as its services see it. Every method is safe from any thread, and none waits for a driver.
//
// A method that gives a Result waits for the agent's thread. By its return the change is in the snapshot, and
// it is stored unless there is a `state` problem. The error's code is EAGAIN if the agent has stalled or is
// stopping. The other methods return at once.
class AgentApi {
 public:
  virtual ~AgentApi() = default;

  virtual std::shared_ptr<const Snapshot> snapshot() const = 0;
  // Wakes the worker whenever the snapshot's revision has grown, until the result is destroyed.
  using Subscription = std::shared_ptr<void>;
  [[nodiscard]] virtual Subscription on_change(Worker& worker) = 0;

  // Gives the index of the GPU, if the change is for one. After a detach the driver is no longer open; a
  // reader that does not end within seconds is an error.
  virtual Result<std::optional<int>> change(const Change& change) = 0;

  // Takes devices for a pod or a claim. A pod's hold ends when the kubelet no longer lists it.
  virtual Result<> acquire(const HoldRequest& request) = 0;
  // Names all the prepared claims, and so ends the holds of any other. It too waits for the snapshot to show
  // that.
  virtual void set_claims(std::vector<HoldRequest> claims) = 0;
  virtual void report_kubelet(KubeletReport report) = 0;
  // Names all the jobs that other schedulers have given GPUs to.
  virtual void set_jobs(Workloads jobs) = 0;

  // See JobLedger.
  virtual Result<JobStatus> ask_for_job(const JobRequest& request,
                                        const std::vector<std::string>& named_gpus) = 0;
  virtual Result<std::size_t> release_job(const std::string& job_id, std::optional<std::uint32_t> user) = 0;
  virtual Result<> stop_job(const JobRequest& job, JobState reason) = 0;
  virtual Result<> pass_on_jobs(const Successors& successors) = 0;
  // See JobRecorder.
  virtual void note_job_exit(const std::string& job_id, std::optional<int> exit_status) = 0;
  // The latest first. It waits up to 3 s for the disk, unless a job that is asked for by its id has just run.
  virtual Result<std::vector<JobRecord>> find_jobs(const JobQuery& query) = 0;
  virtual void set_pod_labels(PodLabels labels) = 0;

  // Puts a GPU's earlier compute mode in the ledger or, without one, takes it out.
  virtual Result<> remember_compute_mode(const std::string& uuid, std::optional<int> mode) = 0;

  // See Operations. The step may well cut the power, so begin_step() waits up to a minute for a slow disk.
  // After an error, the step must not be taken.
  virtual void configure_actions(const ActionSettings& settings) = 0;
  virtual Result<StepStart> begin_step(std::int64_t operation, Step step) = 0;
  virtual void finish_step(std::int64_t operation) = 0;
  virtual Result<> give_up_evicting(std::int64_t operation) = 0;
  virtual Result<> note_evicted(const std::string& pod) = 0;
  virtual void count_action(const std::string& action, const std::string& outcome) = 0;

  // See Maintenance. A step of a test or a repair lies between begin_step() and report_step().
  virtual Result<std::int64_t> request_work(const WorkRequest& request) = 0;
  virtual Result<bool> cancel_work(std::int64_t operation, const std::set<int>& gpus) = 0;
  virtual void report_step(StepReport report) = 0;
  virtual void note_failed_job(const std::string& job_id) = 0;
  // Waits for the readers to close what has been detached.
  virtual Result<> await_release(std::optional<Vendor> vendor) = 0;
  // Waits, for seconds at most, until the tests that must give way to a job have ended.
  virtual void await_stopped_tests() = 0;

  // The message shows in the log, `status` and the metrics, until an empty one withdraws it.
  virtual void report_problem(const std::string& part, const std::string& message) = 0;
};

}  // namespace gputend

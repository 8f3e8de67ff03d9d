#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/accounts.h"
#include "agent/driver_watch.h"
#include "agent/echo_filter.h"
#include "agent/history_log.h"
#include "agent/job_ledger.h"
#include "agent/maintenance.h"
#include "agent/operations.h"
#include "agent/pod_tracker.h"
#include "agent/port_watch.h"
#include "base/result.h"
#include "health/host_memory.h"
#include "health/sample_rules.h"
#include "model/change.h"
#include "model/snapshot.h"
#include "sources/source.h"

namespace gputend {

struct NodeSettings {
  Origin origin = Origin::kHardware;
  std::string boot_id;
  Duration interval;
  HealthPolicy policy;
  TestSettings tests;
  bool single_sample = false;  // the verdict is wanted now, and not after the rules have waited
  bool follows_kubelet = false;
  bool writes_history = true;
  bool has_host_source = false;  // so a listing of the ports is to be waited for
};

// The pure core: reports and requests go in, and a record to store and a snapshot come out.
// It has no thread, clock or file of its own. Whatever is put in shows with the next judge().
class Node {
 public:
  Node(NodeSettings settings, const std::vector<Vendor>& vendors, StoredState remembered, Instant start);

  void apply(Vendor vendor, const Report& report, Now now);
  void apply(const Event& event, Now now);
  void apply(const HostReport& report, Now now);
  // The devices whose places matter, and the machine in which they have been found.
  std::map<PciAddress, std::string> port_addresses() const { return ports_.addresses(record_.ports); }
  void set_machine(const Machine& machine) { ports_.set_machine(machine); }
  void configure(Duration interval, const HealthPolicy& policy, Instant now);

  // Each `latest` is the snapshot of the last judge(), with its catalog. Nothing may have been put in since.
  Result<> acquire(const HoldRequest& request, const Snapshot& latest, Now now);
  void set_claims(const std::vector<HoldRequest>& claims, const Snapshot& latest, Now now);
  void apply(KubeletReport report, const Snapshot& latest, Now now);
  // The jobs that other schedulers have placed.
  // Returns whether they differ from the last.
  bool set_jobs(const Workloads& jobs) { return std::exchange(outside_jobs_, jobs) != jobs; }

  // See JobLedger.
  void revoke_if_stale(const JobRequest& request, const Snapshot& latest, Now now) {
    ledger_.revoke_if_stale(record_, request, latest, now.steady);
  }
  Result<JobStatus> ask_for_job(const JobRequest& request, const std::vector<std::string>& named_gpus,
                                const Snapshot& latest, Now now) {
    return ledger_.ask(record_, request, named_gpus, latest, now);
  }
  Result<std::size_t> release_job(const std::string& job_id, std::optional<std::uint32_t> user, Now now) {
    return ledger_.release(record_, job_id, user, now.steady);
  }
  void stop_job(const JobRequest& job, JobState reason) { ledger_.stop(record_, job, reason); }
  void pass_on_jobs(const Successors& successors, Now now) {
    ledger_.pass_on(record_, successors, now.steady);
  }
  void remember_compute_mode(const std::string& uuid, std::optional<int> mode);
  bool ledger_has_changed() const { return ledger_.has_changed(); }

  // See Operations.
  void configure(const ActionSettings& settings) {
    operations_.configure(settings);
    maintenance_.configure(settings);
  }
  bool begin_step(std::int64_t id, Step step, const Snapshot& latest, Now now);
  void finish_step(std::int64_t operation) { Operations::finish(record_, operation); }
  void give_up_evicting(std::int64_t operation) { Operations::give_up_evicting(record_, operation); }
  void note_evicted(const std::string& pod);

  // See Maintenance.
  void configure(const TestSettings& settings) { maintenance_.configure(settings); }
  Result<std::int64_t> request_work(const WorkRequest& request, const Snapshot& latest, Now now);
  bool cancel_work(std::int64_t id, const std::set<int>& gpus, const Snapshot& latest, Now now) {
    return maintenance_.cancel(id, gpus, context(latest, now));
  }
  void report_step(StepReport report, const Snapshot& latest, Now now) {
    maintenance_.report(std::move(report), context(latest, now));
  }
  void note_failed_job(const std::string& job_id, const Snapshot& latest, Now now) {
    maintenance_.note_failed_job(job_id, context(latest, now));
  }
  // Call it after each judge(), and judge again if it returns true.
  bool maintain(const Snapshot& latest, Now now) { return maintenance_.advance(context(latest, now)); }

  // Gives the index of the GPU, if the change is for one.
  Result<std::optional<int>> change(const Change& change, Now now);

  // Brings the record up to date and describes the result.
  Snapshot judge(Now now);

  bool take_restart_request(Vendor vendor, Instant now) {
    return drivers_.at(vendor).take_restart_request(now);
  }
  Detached detached(Vendor vendor) const;

  // False for a moment at the start, while the record is not fit to be stored.
  bool numbered() const;
  const NodeRecord& record() const { return record_; }
  // The record as a capture has it, with the operators' holds among the faults.
  NodeRecord record_for_capture() const;
  const HealthPolicy& policy() const { return settings_.policy; }
  // A new object whenever it has changed.
  std::shared_ptr<const Journal> journal() const { return published_journal_; }

 private:
  struct Runtime {
    Trends trends;
    std::map<int, std::uint64_t> xid_counts;
    int last_xid = 0;
    std::string_view last_xid_meaning;
  };

  Maintenance::Context context(const Snapshot& latest, Now now) {
    return {record_, history_, settings_.policy, latest, now};
  }
  Timing timing() const {
    return {.interval = settings_.interval, .hang_timeout = settings_.policy.hang_timeout};
  }
  std::shared_ptr<const Sample> sample_for_old_event(const Event& event, const PciSlot* slot,
                                                     Instant now) const;
  static void count_xid(Runtime& runtime, const Event& event);
  void apply_cure(const Event& event);
  bool shares_hive(const Identity& gpu) const;
  void change_gpu(const PciSlot& slot, const Change& change, Now now);
  void change_component(const ComponentId& id, const Change& change, Now now);
  bool change_holds(const ComponentId& id, const Change& change, WallTime now);
  void identify(const Identity& identity, Now now);
  void show_health(Component& component);
  void note_holders(const ComponentId& id, const std::set<Workload>& workloads, WallTime now);
  HealthRecord& driver_health(Vendor vendor) { return record_.health[ComponentId::of(vendor)]; }
  std::set<Workload> workloads_of(const PciSlot& slot);
  DriverState judge_driver(Vendor vendor, DriverWatch& driver, std::span<const Peer> peers, Now now);
  std::optional<GpuState> judge_gpu(const PciSlot& slot, std::span<const Peer> peers, Now now,
                                    std::vector<std::string>& notes);
  void apply_to_host(const Event& event, Now now);
  void judge_ports(Snapshot& snapshot, Now now);
  void judge_host(Snapshot& snapshot, std::span<const Peer> peers, Now now);
  Result<> start_host_drill(const Change& change);
  // True if it has ended a drill, and so has left the real faults alone.
  bool clear_host(const Change& change, Now now);

  NodeSettings settings_;
  HistoryLog history_;  // before the record, since it starts from the record of the last run
  bool first_in_this_boot_;
  NodeRecord record_;
  Operations operations_;
  Maintenance maintenance_;
  JobLedger ledger_;
  PodTracker pods_;
  PortWatch ports_;
  HostMemory memory_;
  Journal journal_;
  std::shared_ptr<const Journal> published_journal_;  // null while out of date
  std::map<Vendor, DriverWatch> drivers_;
  std::map<PciAddress, Runtime> runtime_;
  EchoFilter echoes_;

  Accounts accounts_;
  Workloads outside_jobs_;
  Instant start_;
  Instant last_judged_;
};

}  // namespace gputend

#include "agent/job_recorder.h"

#include <algorithm>

#include "agent/accounts.h"
#include "health/judge.h"
#include "health/rules.h"
#include "health/xids.h"
#include "model/process_owner.h"

namespace gputend {
namespace {

// A kill of the agent loses at most this much of a running job's record.
constexpr auto kCheckpointInterval = std::chrono::seconds(30);
// The agent publishes every second, so after a longer gap it has been stalled.
constexpr auto kLongestWatchedGap = std::chrono::seconds(10);
// A new agent takes a moment to find that a job's processes have gone, and longer to hear of the schedulers'
// jobs and pods.
constexpr auto kTimeToFindEndedJobs = std::chrono::seconds(3);
constexpr auto kTimeToFindRunningJobs = std::chrono::seconds(15);
// A fault often shows only after the job that it killed has gone.
constexpr auto kTimeForLateFaults = std::chrono::seconds(30);
constexpr std::size_t kMostEndedJobs = 64;
constexpr std::size_t kMostFaultsOfAJob = 16;
constexpr std::size_t kLongestJobDetail = 200;

// The others are how a GPU idles, or are the site's settings.
constexpr std::array kRecordedThrottles = {Throttle::kPowerCap, Throttle::kHardwareSlowdown,
                                           Throttle::kSoftwareThermal, Throttle::kHardwareThermal,
                                           Throttle::kPowerBrake};

double in_seconds(Clock::duration time) { return std::max(0.0, std::chrono::duration<double>(time).count()); }

// A job's part in one slice of a GPU.
struct Share {
  const GpuState* gpu;
  Slice slice;
  std::size_t holders;
};

void add_readings(JobRecord& job, const Share& share, double gpu_seconds) {
  const auto& sample = *share.gpu->sample;
  if (const auto busy = share.slice.busy) {
    job.measured_seconds += gpu_seconds;
    job.busy_seconds += gpu_seconds * *busy;
  }
  if (const auto watts = sample.readings[Reading::kPower])
    job.energy_joules = job.energy_joules.value_or(0) + (gpu_seconds * *watts);
  const auto& partition = share.slice.partition;
  if (const auto* const own = partition.empty() ? &sample.readings : sample.of_partition(partition))
    job.peak_memory_bytes = std::max(job.peak_memory_bytes, (*own)[Reading::kMemoryUsed]);
  const auto is_intruder = [&](const Process& process) { return is_foreign(process, *share.gpu); };
  if (sample.processes && std::ranges::any_of(*sample.processes, is_intruder)) job.shared = true;
}

void add_device(JobRecord& job, const Share& share) {
  const auto& gpu = *share.gpu;
  const auto is_it = [&](const JobDevice& device) {
    return device.gpu == gpu.index && device.partition == share.slice.partition;
  };
  if (std::ranges::none_of(job.devices, is_it))
    job.devices.push_back({gpu.index, gpu.identity.id(), gpu.identity.model, share.slice.partition});
  job.shared = job.shared || share.holders > 1;
}

bool had_gpu(const JobRecord& job, int gpu) {
  return std::ranges::count(job.devices, gpu, &JobDevice::gpu) > 0;
}

// Each fault is listed once. In a full list, a more serious one replaces the least serious.
bool add_fault(JobRecord& job, JobFault fault) {
  fault.detail = printable(fault.detail.substr(0, kLongestJobDetail));
  auto& faults = job.faults;
  auto place = std::ranges::find_if(faults, [&](const JobFault& other) {
    return std::tie(other.gpu, other.rule, other.subject, other.injected) ==
           std::tie(fault.gpu, fault.rule, fault.subject, fault.injected);
  });
  if (place == faults.end() && faults.size() < kMostFaultsOfAJob) {
    faults.push_back(std::move(fault));
    return true;
  }
  if (place == faults.end()) place = std::ranges::min_element(faults, {}, &JobFault::severity);
  if (place->severity >= fault.severity) return false;
  *place = std::move(fault);
  return true;
}

JobFault as_job_fault(const Fault& fault, int gpu) {
  return {fault.since, gpu, fault.rule, fault.subject, fault.severity, fault.detail, fault.injected};
}

bool is_new_to(const JobRecord& job, const Fault& fault, const std::vector<Fault>& earlier) {
  return fault.since >= job.start &&
         std::ranges::none_of(earlier, std::bind_front(&Fault::same_episode, &fault));
}

// On a busy node the next job starts at once. One that has just failed still gets what withdraws its GPU.
bool add_late_withdrawals(JobRecord& job, int gpu, const std::vector<Fault>& faults,
                          const std::vector<Fault>& earlier) {
  if (job.state != JobState::kFailed || !job.saw_end || !had_gpu(job, gpu)) return false;
  bool added = false;
  for (const auto& fault : faults) {
    if (fault.severity == Health::kUnhealthy && is_new_to(job, fault, earlier))
      added |= add_fault(job, as_job_fault(fault, gpu));
  }
  return added;
}

// As opposed to the warning that an earlier job's error leaves behind for a while.
bool slows_later_jobs(const Fault& fault) { return !fault.expires && fault.action != Action::kRestartJob; }

}  // namespace

struct JobRecorder::Sighting {
  std::string user;
  std::string queue;
  const JobRequest* grant = nullptr;
  std::vector<Share> shares;
};

JobRecorder::JobRecorder(std::vector<JobRecord> running, std::int64_t last_number, Now start)
    : inherited_(last_number),
      last_number_(last_number),
      start_(start.steady),
      last_(start_),
      last_checkpoint_(start_) {
  for (auto& record : running) {
    const auto gap = in_seconds(start.wall - record.last_seen);
    record.unknown_seconds += gap;
    auto& job = running_[{record.kind, record.id}];
    job = {.record = record, .changed = false, .seen = start_, .before_gap = record};
    job.record.held_seconds += gap;
    job.record.last_seen = start.wall;
  }
}

std::map<JobRecorder::Key, JobRecorder::Sighting> JobRecorder::sightings_in(const Snapshot& snapshot) {
  std::map<Key, Sighting> sightings;
  for (const auto& job : snapshot.ledger->jobs) {
    if (job.granted) sightings[{JobKind::kGranted, job.job_id}] = {job.user, job.queue, &job};
  }
  const auto key_of = [&](const Workload& workload) -> Key {
    if (workload.job_id.empty()) return {JobKind::kPod, workload.pod_name()};
    const Key granted(JobKind::kGranted, workload.job_id);
    return sightings.contains(granted) ? granted : Key(JobKind::kOutside, workload.job_id);
  };
  for (const auto& gpu : snapshot.gpus) {
    if (gpu.workloads.empty()) continue;
    for (const auto& slice : slices_of(gpu)) {
      std::map<Key, const Workload*> holders;
      for (const auto& workload : gpu.workloads) {
        if (workload.holds({gpu.index, slice.partition})) holders[key_of(workload)] = &workload;
      }
      for (const auto& [key, workload] : holders) {
        const auto& user = key.first == JobKind::kPod ? workload->pod_namespace : workload->user;
        auto& sighting = sightings.try_emplace(key, Sighting{user, workload->queue}).first->second;
        sighting.shares.push_back({&gpu, slice, holders.size()});
      }
    }
  }
  return sightings;
}

void JobRecorder::observe(const Snapshot& snapshot, Now now) {
  const auto sightings = sightings_in(snapshot);
  for (auto entry = running_.begin(); entry != running_.end();) {
    auto& [key, job] = *entry;
    const auto sighting = sightings.find(key);
    // A grant that began at another time is another job, such as one that was requeued.
    const auto* const grant = sighting != sightings.end() ? sighting->second.grant : nullptr;
    if (sighting != sightings.end() && (grant == nullptr || grant->since == job.record.start)) {
      follow(job, sighting->second, now);
    } else if (!is_in_doubt(job, snapshot, now.steady)) {
      end(std::move(job), now);
      entry = running_.erase(entry);
      continue;
    }
    ++entry;
  }
  for (const auto& [key, sighting] : sightings) {
    if (!running_.contains(key)) running_.emplace(key, begin(key, sighting, now));
  }

  std::erase_if(ended_,
                [&](const Job& job) { return !job.changed && now.steady - job.seen > kTimeForLateFaults; });
  for (const auto& gpu : snapshot.gpus) note_faults(snapshot, gpu, now);
  last_ = now.steady;
  settled_ = snapshot.settled();
}

JobRecorder::Job JobRecorder::begin(const Key& key, const Sighting& sighting, Now now) {
  Job job{.record = {.number = ++last_number_,
                     .kind = key.first,
                     .id = key.second,
                     .start = sighting.grant != nullptr ? sighting.grant->since : now.wall},
          .seen = now.steady};
  // The grant is older than this agent if the last one kept no record of it.
  if (now.wall - job.record.start > kLongestWatchedGap)
    job.record.held_seconds = job.record.unknown_seconds = in_seconds(now.wall - job.record.start);
  for (const auto& share : sighting.shares) job.earlier_samples.push_back(share.gpu->sample);
  follow(job, sighting, now);
  return job;
}

void JobRecorder::follow(Job& job, const Sighting& sighting, Now now) const {
  auto& record = job.record;
  const auto gap = now.steady - job.seen;
  const bool watched = job.seen >= last_ && gap <= kLongestWatchedGap;
  const double seconds = watched ? in_seconds(gap) : 0;
  record.held_seconds += in_seconds(gap);
  record.unknown_seconds += in_seconds(gap) - seconds;
  record.last_seen = now.wall;
  job.seen = now.steady;
  if (!sighting.user.empty()) record.user = sighting.user;
  if (!sighting.queue.empty()) record.queue = sighting.queue;
  if (sighting.grant != nullptr && sighting.grant->ending) job.outcome = sighting.grant->ending;
  if (now.steady - start_ >= kTimeToFindEndedJobs) job.before_gap.reset();

  Throttling throttling;
  bool has_earlier_sample = false;
  for (const auto& share : sighting.shares) {
    add_device(record, share);
    const double gpu_seconds = seconds * share.slice.size / static_cast<double>(share.holders);
    record.gpu_seconds += gpu_seconds;
    const auto& sample = share.gpu->sample;
    const bool is_earlier = sample && std::ranges::count(job.earlier_samples, sample) > 0;
    has_earlier_sample = has_earlier_sample || is_earlier;
    if (!sample || is_earlier) continue;
    add_readings(record, share, gpu_seconds);
    throttling.known |= sample->throttling.known;
    throttling.active |= sample->throttling.active;
  }
  if (!std::ranges::all_of(sighting.shares, [](const Share& share) { return share.gpu->sample != nullptr; }))
    record.unknown_seconds += seconds;
  if (!has_earlier_sample) job.earlier_samples.clear();
  for (const auto reason : kRecordedThrottles) {
    if (const auto active = throttling[reason]) record.throttled_seconds[reason] += *active ? seconds : 0;
  }
}

// Whether a job that the snapshot lacks may be running all the same.
bool JobRecorder::is_in_doubt(const Job& job, const Snapshot& snapshot, Instant now) const {
  if (job.record.kind == JobKind::kGranted) return false;
  if (job.record.kind == JobKind::kPod && snapshot.kubelet.silent && !snapshot.kubelet.absent) return true;
  return job.before_gap && job.seen == start_ &&
         (!snapshot.settled() || now - start_ < kTimeToFindRunningJobs);
}

void JobRecorder::end(Job job, Now now) {
  auto& record = job.record;
  if (job.before_gap) {
    job.before_gap->faults = std::move(record.faults);
    record = std::move(*job.before_gap);
  } else {
    const auto gap = now.steady - job.seen;
    record.saw_end = job.seen >= last_ && gap <= kLongestWatchedGap;
    (record.saw_end ? record.held_seconds : record.unknown_seconds) += in_seconds(gap);
    if (record.saw_end) record.last_seen = now.wall;
  }
  const auto by_status = record.exit_status == 0 ? JobState::kCompleted : JobState::kFailed;
  record.state = job.outcome.value_or(record.exit_status ? by_status : JobState::kEnded);
  ended_.push_back({.record = std::move(record), .seen = now.steady});
  if (ended_.size() > kMostEndedJobs && !ended_.front().changed) ended_.erase(ended_.begin());
}

void JobRecorder::note_faults(const Snapshot& snapshot, const GpuState& gpu, Now now) {
  auto faults = snapshot.faults_affecting(gpu);
  std::erase_if(faults, [](const Fault& fault) { return blame_for(fault) == Blame::kOperator; });
  const auto earlier_faults = std::exchange(faults_[gpu.index], faults);
  auto earlier_xids = std::exchange(xid_counts_[gpu.index], gpu.xid_counts);
  if (faults.empty() && earlier_xids == gpu.xid_counts) return;

  std::vector<Job*> jobs;
  for (auto& [key, job] : running_) {
    if (had_gpu(job.record, gpu.index)) jobs.push_back(&job);
  }
  // While the GPU has no holder, its last one is taken to have been hit, unless we know that it was not.
  const auto last = std::ranges::find_if(ended_.rbegin(), ended_.rend(),
                                         [&](const Job& job) { return had_gpu(job.record, gpu.index); });
  if (jobs.empty() && last != ended_.rend() && (last->record.saw_end || !settled_) &&
      (last->record.state == JobState::kEnded || last->record.state == JobState::kFailed))
    jobs.push_back(&*last);
  for (auto& job : ended_) job.changed |= add_late_withdrawals(job.record, gpu.index, faults, earlier_faults);

  for (auto* job : jobs) {
    auto& record = job->record;
    const auto add = [&](JobFault fault) {
      job->changed = add_fault(record, std::move(fault)) || job->changed;
    };
    for (const auto& fault : faults) {
      if (is_new_to(record, fault, earlier_faults) ||
          (record.state == JobState::kRunning && slows_later_jobs(fault)))
        add(as_job_fault(fault, gpu.index));
    }
    // A new agent first reads the Xids from before its start, which concern only a job of the last agent.
    if (!settled_ && record.number > inherited_) continue;
    for (const auto& [code, count] : gpu.xid_counts) {
      if (count <= earlier_xids[code]) continue;
      add({.time = now.wall,
           .gpu = gpu.index,
           .rule = std::string(rule_info(Rule::kXid).name),
           .subject = std::to_string(code),
           .detail = fmt::format("Xid {}: {}", code, classify_xid({.code = code}).meaning)});
    }
  }
}

void JobRecorder::note_exit(const std::string& job_id, std::optional<int> exit_status) {
  const auto found = running_.find({JobKind::kGranted, job_id});
  if (found == running_.end()) return;
  auto& job = found->second;
  job.before_gap.reset();
  if (!exit_status) return;
  job.record.exit_status = exit_status;
  job.changed = true;
}

std::vector<JobRecord> JobRecorder::take_changed(bool all_running) {
  if (last_ - last_checkpoint_ >= kCheckpointInterval) all_running = true;
  if (all_running) last_checkpoint_ = last_;
  std::vector<JobRecord> records;
  for (auto& [key, job] : running_) {
    // A job that may have ended in the gap stays stored as it was.
    if (!job.before_gap && (std::exchange(job.changed, false) || all_running)) records.push_back(job.record);
  }
  for (auto& job : ended_) {
    if (std::exchange(job.changed, false)) records.push_back(job.record);
  }
  return records;
}

std::vector<JobRecord> JobRecorder::find(const JobQuery& query) const {
  std::vector<JobRecord> records;
  for (const auto& [key, job] : running_) {
    if (query.fits(job.record)) records.push_back(job.record);
  }
  for (const auto& job : ended_) {
    if (query.fits(job.record)) records.push_back(job.record);
  }
  return records;
}

}  // namespace gputend

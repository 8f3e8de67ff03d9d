#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "base/time.h"
#include "model/fault.h"
#include "model/sample.h"

namespace gputend {

enum class JobState : std::uint8_t {
  kWaiting,
  kRunning,
  kUnknown,  // it was running when the agent stopped
  kEnded,    // we do not know how; only the jobs of `gputend run` reach the states below
  kCompleted,
  kFailed,
  kCancelled,
  kTimedOut,
};
template <>
inline constexpr std::array kNames<JobState> = {"waiting",   "running", "unknown",   "ended",
                                                "completed", "failed",  "cancelled", "timed-out"};

enum class JobKind : std::uint8_t {
  kGranted,  // by our ledger
  kOutside,  // by another scheduler
  kPod,
};
template <>
inline constexpr std::array kNames<JobKind> = {"granted", "outside", "pod"};

struct JobDevice {
  int gpu = 0;
  std::string uuid;
  std::string model;
  std::string partition;  // empty for the whole GPU
  auto operator<=>(const JobDevice&) const = default;
};

// A fault or an Xid that a job's GPU had.
struct JobFault {
  WallTime time;
  int gpu = 0;
  std::string rule;
  std::string subject;                 // for the rule "xid", the code
  Health severity = Health::kHealthy;  // healthy for an Xid that is no fault of the GPU
  std::string detail;
  bool injected = false;
  bool operator==(const JobFault&) const = default;
};

// What one job or pod had of this node's GPUs, and what happened to them meanwhile.
struct JobRecord {
  std::int64_t number = 0;  // grows with each record
  JobKind kind = JobKind::kGranted;
  std::string id;    // a pod's is namespace/name
  std::string user;  // a pod's is its namespace
  std::string queue;
  JobState state = JobState::kRunning;
  std::optional<int> exit_status;
  WallTime start;
  WallTime last_seen;
  bool saw_end = false;  // it ended at `last_seen`, and not at some time after that
  double held_seconds = 0;
  double unknown_seconds = 0;  // in which nobody watched it

  // The first is in seconds of a whole GPU, and the others are the part of that with a reading of activity.
  double gpu_seconds = 0;
  double measured_seconds = 0;
  double busy_seconds = 0;
  std::optional<double> peak_memory_bytes;  // of its fullest device
  std::optional<double> energy_joules;
  std::map<Throttle, double> throttled_seconds;  // has only the reasons that its GPUs report
  bool shared = false;  // a device had another holder or an intruder, whose work is in the readings

  std::vector<JobDevice> devices;
  std::vector<JobFault> faults;

  bool hardware_failed() const {
    return std::ranges::count(faults, Health::kUnhealthy, &JobFault::severity) > 0;
  }
  bool operator==(const JobRecord&) const = default;
};

// Selects the latest records that fit. Empty text fits any.
struct JobQuery {
  std::string id;
  std::string user;
  WallTime since;                   // the job was running then or later
  std::int64_t before = INT64_MAX;  // only lower numbers
  std::size_t limit = 1;

  // The tasks of Grid Engine's array job 123 are 123.1 and so on.
  std::string task_prefix() const { return parse_integer(id) ? id + "." : ""; }
  bool fits(const JobRecord& job) const {
    const auto prefix = task_prefix();
    return (id.empty() || id == job.id || (!prefix.empty() && job.id.starts_with(prefix))) &&
           (user.empty() || user == job.user) && job.last_seen >= since && job.number < before;
  }
};

}  // namespace gputend

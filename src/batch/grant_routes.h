#pragma once

#include "base/json.h"
#include "batch/exclusive_mode.h"
#include "batch/job_finder.h"
#include "batch/job_reaper.h"
#include "batch/run_policy.h"
#include "http/server.h"

namespace gputend::batch {

// The routes of the control socket on which users take and release GPUs. Bodies are JSON objects. Safe from
// any thread.
class GrantRoutes {
 public:
  GrantRoutes(AgentApi& agent, ExclusiveMode::Command mode_command, const BatchSettings& settings,
              JobPlaces places)
      : agent_(agent),
        policy_(settings),
        exclusive_(agent, std::move(mode_command), settings.exclusive),
        reaper_(agent),
        places_(std::move(places)) {}

  void configure(const BatchSettings& settings, const JobPlaces& places);

  // The body is {"count", "resource", "model", "min_memory"} for the process that asks. Root's prolog adds
  // "job_id", "user", "queue", "owner_pid" and perhaps "gpus". The answer has "granted", and with it
  // "variables", "cpus" and "notes", or without it "waiting_for" and "ahead".
  http::Response claim(const http::Request& request);
  // The body is {"job_id"} or, for the job of the process that asks, {}. The answer has "released", a count.
  // The first form may have "failed": true, and the second an "exit_status". The GPUs of a job that has
  // failed may be tested. The answer may have "notes", which are lines for the job's user.
  http::Response release(const http::Request& request);
  // Slurm's prolog and epilog call this when they have changed a job's record, so that a test gives way
  // before the job begins. The body is {}, or has the id of a job that has "failed".
  http::Response slurm_job(const http::Request& request);

  // The body is {"job_id"}. The answer has "found", which is false once the job has gone.
  http::Response cancel(const http::Request& request);

  // See status/job_document.h.
  http::Response list(const http::Request& request);

 private:
  Json release_own(int pid, const Json& body);
  std::optional<JobRecord> record_of(const std::string& job_id);

  AgentApi& agent_;
  RunPolicy policy_;
  ExclusiveMode exclusive_;
  JobReaper reaper_;
  std::mutex mutex_;  // for places_
  JobPlaces places_;
};

}  // namespace gputend::batch

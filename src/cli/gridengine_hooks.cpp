#include <cerrno>
#include <thread>

#include "base/say.h"
#include "base/text.h"
#include "batch/gridengine/job.h"
#include "batch/gridengine/master.h"
#include "cli/ask.h"
#include "cli/batch_commands.h"
#include "cli/grant_client.h"
#include "placement/visible_devices.h"

// Grid Engine's prolog and epilog. main() turns an error of the prolog into kHoldJobInError, and an error of
// the epilog into 0.
namespace gputend::cli {
namespace {

using namespace std::chrono_literals;
using batch::gridengine::Job;

// Well within the two minutes after which the shepherd kills a prolog.
constexpr auto kUsualWait = 20s;

// The message goes to the job's error file.
int requeue(const Job& job, const std::string& cause) {
  say(fmt::format("job {} goes back to the queue: {}", job.id, cause));
  return kRequeueJob;
}

Result<int> await_request(const Job& job, Instant deadline) {
  const batch::gridengine::Master master(job.cell);
  while (true) {
    auto count = master.gpus_requested(job.number);
    if (count || Clock::now() >= deadline) return count;
    std::this_thread::sleep_for(1s);
  }
}

Result<Json> claim_of(const Job& job, int count, bool rsmap) {
  if (job.hosts > 1) {
    return fail(
        "job {} spans {} hosts, and only the first runs a prolog, so GPUs cannot be granted; use a "
        "parallel environment whose allocation_rule is $pe_slots",
        job.id, job.hosts);
  }
  Json claim = {{"count", count},
                {"job_id", job.id},
                {"user", job.owner},
                {"queue", job.queue},
                {"owner_pid", job.shepherd}};
  if (!rsmap) return claim;
  const auto gpus = job.mapped_gpus();
  GPUTEND_TRY(gpus);
  if (std::ssize(*gpus) != count)
    return fail("job {} asked for {} of the RSMAP and was given {}", job.id, count, gpus->size());
  claim["gpus"] = *gpus;
  return claim;
}

}  // namespace

Result<int> gridengine_prolog(const NodeOptions& node, const PrologOptions& options, const Words& site_hook) {
  const auto wait = options.wait.empty() ? kUsualWait : parse_duration(options.wait);
  if (!wait) return fail("--wait: \"{}\" is not a time such as 20s", options.wait);
  const auto job = Job::of_this_hook();
  GPUTEND_TRY(job);
  // The exit status of the administrator's own hook keeps the meaning that it had without gputend.
  if (auto status = site_hook.empty() ? 0 : job->run_site_hook(site_hook); status != 0) return status;
  if (::chdir("/") != 0) return fail_system(errno, "cannot leave the job's directory");

  const auto deadline = Clock::now() + *wait;
  const auto requested = await_request(*job, deadline);
  if (!requested) return requeue(*job, requested.error().message);
  if (*requested == 0) {
    GPUTEND_TRY(job->add_variables(placement::hidden_devices()));
    return 0;
  }
  const auto claim = claim_of(*job, *requested * (options.per_slot ? job->slots : 1), options.rsmap);
  GPUTEND_TRY(claim);
  const auto grant = await_grant(node.socket_path(), *claim, deadline, [](const std::string&) {});
  if (!grant && grant.error().code == ETIMEDOUT) return requeue(*job, grant.error().message);
  return show(grant, [&](const Json& granted) -> Result<int> {
    GPUTEND_TRY(job->add_variables(granted.at("variables").get<Variables>()));
    return 0;
  });
}

Result<int> gridengine_epilog(const NodeOptions& node, const Words& site_hook) {
  const auto job = Job::of_this_hook();
  GPUTEND_TRY(job);
  auto status = site_hook.empty() ? 0 : job->run_site_hook(site_hook);
  // If the agent is down, it reclaims the grant when it returns, since the shepherd will have exited.
  if (const auto answer =
          send_release(node.socket_path(), {{"job_id", job->id}, {"failed", job->has_failed()}}))
    say_notes(*answer);
  return status;
}

}  // namespace gputend::cli

#include "batch/grant_routes.h"

#include <csignal>
#include "base/log.h"

#include "base/users.h"
#include "batch/processes.h"
#include "placement/explain.h"
#include "placement/job_queue.h"
#include "placement/visible_devices.h"
#include "status/job_document.h"

namespace gputend::batch {
namespace {

constexpr std::size_t kLongestName = 317;  // that of a Kubernetes resource

http::Response respond(const http::Request& request, const std::function<Result<Json>(const Json&)>& answer) {
  auto result = parse_json_object(request.body);
  try {
    if (result) result = answer(*result);
  } catch (const Json::exception& error) {
    result = fail("cannot read the request: {}", error.what());
  }
  // A client tries again after a 503.
  if (!result)
    return {.status = result.error().code == EAGAIN ? 503U : 400U, .body = result.error().message + "\n"};
  return {.content_type = "application/json", .body = dump(*result) + "\n"};
}

Result<JobRequest> read_job(const http::Request& request, const Json& body, const BatchSettings& settings) {
  const auto text = [&](const char* key) { return printable(body.value(key, "").substr(0, kLongestName)); };
  const auto uid = request.peer.value();
  const bool for_a_job = body.contains("job_id");
  if (for_a_job && uid != 0 && uid != ::geteuid()) return fail("only root may ask on behalf of a job");
  const auto owner = identify(for_a_job ? body.value("owner_pid", 0) : request.peer_pid);
  if (!owner) return fail("the agent cannot see the process that asks; it needs the host's PID namespace");
  const auto count = body.value("count", std::int64_t{0});
  if (count < 1 || count > 100'000) return fail("the count must be from 1 to 100000");

  JobRequest job{.scheduler = for_a_job ? Scheduler::kGridEngine : Scheduler::kRun,
                 .job_id = for_a_job ? text("job_id") : fmt::format("run-{}", owner->pid),
                 .uid = uid,
                 .user = for_a_job ? text("user") : user_name(uid),
                 .queue = for_a_job ? text("queue") : "",
                 .count = static_cast<int>(count),
                 .resource = text("resource"),
                 .owner = *owner,
                 .tag = for_a_job ? 0 : tag_of(*owner),
                 .since = wall_now()};
  if (job.job_id.empty()) return fail("the job has no id");
  if (for_a_job) return job;
  job.min_memory = body.value("min_memory", std::uint64_t{0});
  job.model = trim(text("model"));
  job.time_limit = settings.max_time;
  job.user_cap = settings.max_gpus_per_user;
  return job;
}

// The list is empty unless the GPUs are real, and the CPUs near each are known.
CpuList cpus_near(const Snapshot& snapshot, const Holds& holds) {
  CpuList cpus;
  for (const auto& hold : holds) {
    const auto& near = snapshot.topology->gpus.at(snapshot.gpu(hold.target)->index).cpus;
    if (near.empty() || snapshot.origin != Origin::kHardware) return {};
    cpus.insert(near.begin(), near.end());
  }
  return cpus;
}

// What the user should know before the job starts.
std::vector<std::string> notes_on(const Snapshot& snapshot, const JobRequest& job, const Holds& holds) {
  std::set<int> gpus;
  for (const auto& hold : holds) gpus.insert(snapshot.gpu(hold.target)->index);
  std::vector<std::string> kinds;
  for (const auto& [model, indices] : placement::models_of(snapshot, gpus))
    kinds.push_back(fmt::format("{}: {}", placement::name_gpus(indices), model));
  std::vector<std::string> notes;
  if (kinds.size() > 1)
    notes.push_back(
        fmt::format("this job mixes models ({}); use --model to wait for one", join(kinds, "; ")));
  if (job.time_limit)
    notes.push_back(
        fmt::format("this job will be ended after {} (batch.max_time)", format_duration(*job.time_limit)));
  return notes;
}

template <class Value, class Member>
std::optional<JobRequest> job_with(const AgentApi& agent, Member member, const Value& value) {
  const auto ledger = agent.snapshot()->ledger;
  const auto job = std::ranges::find(ledger->jobs, value, member);
  return job != ledger->jobs.end() ? std::optional(*job) : std::nullopt;
}

bool is_privileged(const http::Request& request) { return request.peer == 0U || request.peer == ::geteuid(); }

std::vector<std::string> summary_of(const std::optional<JobRecord>& job) {
  if (!job) return {};
  if (job->exit_status.value_or(0) == 0 || !job->faults.empty()) return {summarise(*job)};
  return {fmt::format("{}; a fault can show late, so see `gputend jobs --job {}`", summarise(*job), job->id)};
}

}  // namespace

void GrantRoutes::configure(const BatchSettings& settings, const JobPlaces& places) {
  policy_.configure(settings);
  exclusive_.enable(settings.exclusive);
  const std::scoped_lock lock(mutex_);
  places_ = places;
}

http::Response GrantRoutes::claim(const http::Request& request) {
  return respond(request, [&](const Json& body) -> Result<Json> {
    const auto job = read_job(request, body, policy_.settings());
    GPUTEND_TRY(job);
    // Only a new request is checked, so that a user directory that is down empties no queue.
    const auto ledger = agent_.snapshot()->ledger;
    if (job->scheduler == Scheduler::kRun &&
        std::ranges::count(ledger->jobs, job->tag, &JobRequest::tag) == 0)
      GPUTEND_TRY(policy_.check(job->uid, job->owner.pid));
    const bool may_choose = job->scheduler != Scheduler::kRun && body.contains("gpus");
    const auto status = agent_.ask_for_job(
        *job, may_choose ? body["gpus"].get<std::vector<std::string>>() : std::vector<std::string>());
    GPUTEND_TRY(status);
    reaper_.note_request();

    const auto& holds = status->holds;
    const auto snapshot = agent_.snapshot();
    const auto is_here = [&](const Hold& hold) { return snapshot->gpu(hold.target) != nullptr; };
    if (holds.empty() || !std::ranges::all_of(holds, is_here) || !exclusive_.is_ready(*snapshot, holds))
      return Json{{"granted", false}, {"waiting_for", status->waiting_for}, {"ahead", status->ahead}};
    return Json{{"granted", true},
                {"variables", placement::visible_devices(*snapshot, holds)},
                {"cpus", format_cpu_list(cpus_near(*snapshot, holds))},
                {"notes", notes_on(*snapshot, *job, holds)}};
  });
}

http::Response GrantRoutes::release(const http::Request& request) {
  return respond(request, [&](const Json& body) -> Result<Json> {
    if (!body.contains("job_id")) return release_own(request.peer_pid, body);
    const auto job_id = body["job_id"].get<std::string>();
    if (const auto job = job_with(agent_, &JobRequest::job_id, job_id);
        job && job->scheduler == Scheduler::kRun) {
      if (!job->granted)
        return fail("job {0} is waiting, and has no grant; `gputend cancel {0}` ends it", job->job_id);
      if (!is_privileged(request) && (job->time_limit || policy_.settings().max_gpus_per_user))
        return fail("this node limits its jobs, so only root may release one; `gputend cancel {}` ends it",
                    job->job_id);
    }
    if (is_privileged(request)) agent_.note_job_exit(job_id, std::nullopt);
    if (is_privileged(request) && body.value("failed", false)) agent_.note_failed_job(job_id);
    const auto released = agent_.release_job(job_id, is_privileged(request) ? std::nullopt : request.peer);
    GPUTEND_TRY(released);
    Json answer = {{"released", *released}};
    if (*released > 0 && policy_.settings().job_summary) answer["notes"] = summary_of(record_of(job_id));
    return answer;
  });
}

Json GrantRoutes::release_own(int pid, const Json& body) {
  const auto owner = identify(pid);
  const auto job = owner ? job_with(agent_, &JobRequest::owner, *owner) : std::nullopt;
  if (!job) return Json::object();
  if (body.contains("exit_status")) {
    const int status = body["exit_status"].get<std::uint8_t>();
    agent_.note_job_exit(job->job_id, status);
    // A command that a person has interrupted has not failed.
    if (status != 0 && status != 128 + SIGINT && status != 128 + SIGTERM && !job->ending)
      agent_.note_failed_job(job->job_id);
  }
  reaper_.leave(*owner);
  const auto record = job->granted ? record_of(job->job_id) : std::nullopt;
  auto notes = summary_of(record);
  if (job->ending) {
    notes.insert(notes.begin(),
                 fmt::format("job {} {}", job->job_id,
                             job->ending == JobState::kTimedOut ? "ran out of time (batch.max_time)"
                                                                : "was cancelled"));
  }
  return {{"notes", notes}, {"is_error", job->ending || (record && record->hardware_failed())}};
}

std::optional<JobRecord> GrantRoutes::record_of(const std::string& job_id) {
  const auto records = agent_.find_jobs({.id = job_id});
  return records && !records->empty() ? std::optional(records->front()) : std::nullopt;
}

http::Response GrantRoutes::cancel(const http::Request& request) {
  return respond(request, [&](const Json& body) -> Result<Json> {
    const auto job = job_with(agent_, &JobRequest::job_id, body.at("job_id").get<std::string>());
    if (!job) return Json{{"found", false}};
    if (job->scheduler != Scheduler::kRun) return fail("job {} is Grid Engine's; use qdel", job->job_id);
    if (!is_privileged(request) && request.peer != job->uid)
      return fail("job {} is {}'s, and only root may cancel another's", job->job_id, job->user);
    if (!job->ending) log::info("user {} cancels job {} of {}", request.peer.value(), job->job_id, job->user);
    GPUTEND_TRY(agent_.stop_job(*job, JobState::kCancelled));
    reaper_.note_request();
    return Json{{"found", true}};
  });
}

http::Response GrantRoutes::list(const http::Request& request) {
  return respond(request, [&](const Json& body) -> Result<Json> {
    const auto query = read_job_query(body);
    const auto records = agent_.find_jobs(query);
    GPUTEND_TRY(records);
    return jobs_page(query, *records, *agent_.snapshot()->ledger);
  });
}

http::Response GrantRoutes::slurm_job(const http::Request& request) {
  return respond(request, [&](const Json& body) -> Result<Json> {
    if (!is_privileged(request)) return fail("only root may speak for Slurm");
    std::unique_lock lock(mutex_);
    const auto places = places_;
    lock.unlock();
    if (body.contains("failed")) agent_.note_failed_job(body["failed"].get<std::string>());
    agent_.set_jobs(find_jobs(*agent_.snapshot(), places));
    agent_.await_stopped_tests();
    return Json::object();
  });
}

}  // namespace gputend::batch

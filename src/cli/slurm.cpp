#include <syslog.h>

#include <thread>

#include "base/environment.h"
#include "base/say.h"
#include "batch/paths.h"
#include "batch/slurm/drainer.h"
#include "batch/slurm/gres.h"
#include "batch/slurm/job_records.h"
#include "batch/slurm/requeue.h"
#include "cli/ask.h"
#include "cli/batch_commands.h"
#include "cli/invocation.h"
#include "cli/slurm_summary.h"
#include "daemon/wiring.h"
#include "http/client.h"

// These commands write gres.conf and serve as Slurm's hooks. A hook runs in slurmd's environment. main()
// sends its error to syslog, and turns it into exit status 0.
namespace gputend::cli {

namespace slurm = batch::slurm;

namespace {

// slurmd kills a health check after a minute, and reading the hardware can take half of that.
constexpr auto kSlurmHookWaitForAgent = std::chrono::seconds(5);
constexpr auto kSlurmHookWaitForGpus = std::chrono::seconds(20);

// slurmd discards what a hook prints.
void tell_administrator(int priority, const std::string& text) {
  say(text);
  tell_syslog(priority, text);
}

std::optional<slurm::Assessment> assessment_from_agent(const NodeOptions& node) {
  const auto socket = node.socket_path();
  const auto reply =
      http::fetch(socket, {.target = batch::kAssessmentPath, .timeout = kSlurmHookWaitForAgent});
  const auto gpus = [&]() -> Result<slurm::Assessment> {
    GPUTEND_TRY(reply);
    if (reply->status != 200) return fail("{}", trim(reply->body));
    return slurm::decode_assessment(reply->body);
  }();
  if (gpus) return *gpus;
  tell_administrator(LOG_WARNING,
                     fmt::format("cannot reach the agent on {}: {}", socket.string(), gpus.error().message));
  return std::nullopt;
}

Result<slurm::Assessment> assessment_from_hardware(const NodeOptions& node) {
  GPUTEND_TRY(check_not_pretend(node));
  const auto text = Asker(node).read_directly(batch::kAssessmentPath, "");
  GPUTEND_TRY(text);
  auto gpus = slurm::decode_assessment(*text);
  // Only the agent watches long enough to call a silence a hang. Here the grace period does that.
  if (gpus && gpus->driver_failure.empty()) gpus->driver_failure = gpus->doubt;
  return gpus;
}

// An agent that has just started knows of no fault yet, so this waits until it has read the GPUs.
Result<slurm::Assessment> assess_gpus(const NodeOptions& node) {
  const auto deadline = Clock::now() + kSlurmHookWaitForGpus;
  while (auto gpus = assessment_from_agent(node)) {
    if (gpus->settled) return std::move(*gpus);
    if (Clock::now() >= deadline) {
      if (gpus->driver_failure.empty())
        gpus->driver_failure = "the GPUs have not answered since gputend started";
      return std::move(*gpus);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return assessment_from_hardware(node);
}

Result<> show_change(const Result<slurm::Drainer::Outcome>& outcome) {
  GPUTEND_TRY(outcome);
  if (outcome->command.empty()) return {};
  tell_syslog(LOG_NOTICE, "ran " + outcome->command);
  static_cast<void>(print(outcome->command + "\n"));
  return {};
}

Result<> check_health(const NodeOptions& node, const slurm::Drainer& drainer) {
  GPUTEND_TRY(drainer.site);
  const auto records = slurm::records_beside(node.socket_path());
  const auto earlier_jobs = list_names(records);
  const auto state = drainer.site->node_state();
  GPUTEND_TRY(state);
  // An idle node has no jobs, so any records were left by epilogs that did not run.
  if (state->states.contains("IDLE") && !state->states.contains("COMPLETING")) {
    for (const auto& id : earlier_jobs) slurm::forget_job(records, id);
  }
  if (const auto gpus = assessment_from_agent(node))
    return show_change(drainer.drain_or_undrain(*gpus, *state));
  // One look at the hardware misses the faults that take time to show, so it never undrains. Not looking also
  // keeps readers from piling up in a driver that hangs.
  if (state->states.contains("DRAIN")) return {};
  const auto gpus = assessment_from_hardware(node);
  GPUTEND_TRY(gpus);
  return show_change(drainer.drain(*gpus));
}

Result<> keep_job_from_bad_gpus(const NodeOptions& node, const slurm::Drainer& drainer,
                                const std::string& job_id, const slurm::GpuChoice& given) {
  const auto gpus = assess_gpus(node);
  GPUTEND_TRY(gpus);
  const auto outcome = drainer.drain(*gpus);
  GPUTEND_TRY(show_change(outcome));
  if (outcome->trouble.empty()) return {};
  const auto places = given.find_in(gpus->files());
  const auto is_bad = [&](std::size_t place) {
    const auto& device = gpus->devices[place];
    return device.withdrawn || (outcome->lacks_a_driver && !device.answers);
  };
  const bool has_bad_gpu = places.empty() ? outcome->lacks_a_driver : std::ranges::any_of(places, is_bad);
  const auto fate = slurm::turn_job_back(*drainer.site, job_id, has_bad_gpu, outcome->trouble);
  if (!fate) return fail("cannot keep job {} from starting: {}", job_id, fate.error().message);
  if (!fate->empty())
    tell_administrator(LOG_NOTICE, fmt::format("job {} was {}: {}", job_id, *fate, outcome->trouble));
  return {};
}

// An agent that does not answer has been reported, or will be, when it is asked about the GPUs.
void tell_agent_of_job(const NodeOptions& node, const Json& news) {
  static_cast<void>(http::fetch(node.socket_path(), {.method = "POST",
                                                     .target = batch::kSlurmJobPath,
                                                     .body = dump(news),
                                                     .timeout = kSlurmHookWaitForAgent}));
}

// Slurm tells the epilog only from 23.02 on. The code is the exit status and the signal, as in "1:0".
bool job_has_failed(const NodeOptions& node, const slurm::Drainer& drainer, const std::string& id) {
  auto code = environment("SLURM_JOB_EXIT_CODE2");
  if (code.empty() && drainer.site && read_config(node).value_or(Config{}).tests.after_failed_job) {
    const auto shown = drainer.site->run({"scontrol", "show", "job", id}).value_or("");
    for (const auto word : split(shown, ' ')) {
      if (const auto value = after(word, "ExitCode="); value && code.empty()) code = *value;
    }
  }
  // A job that was cancelled has not failed.
  return !code.empty() && code != "0:0" && code != "0:15";
}

Result<> begin_job(const NodeOptions& node, const slurm::Drainer& drainer) {
  const auto id = environment("SLURM_JOB_ID");
  if (!parse_integer(id)) return fail("SLURM_JOB_ID is not a number; this is a Prolog for slurmd");
  if (environment("SLURM_JOB_GPUS").empty()) return {};
  // A job that cannot be recorded must still be kept from a bad node.
  const auto job = slurm::job_of_prolog(own_variables());
  auto recorded =
      job ? slurm::record_job(slurm::records_beside(node.socket_path()), *job) : Failure(job.error());
  tell_agent_of_job(node, Json::object());
  GPUTEND_TRY(keep_job_from_bad_gpus(node, drainer, id, job ? job->gpus : slurm::GpuChoice{}));
  return recorded;
}

// A failure here is most likely the user's doing, such as a removed file, so it is no problem of the node.
void tell_user(const NodeOptions& node, const slurm::Drainer& drainer) {
  const auto config = read_config(node);
  if (!config || !config->batch.job_summary || !drainer.site) return;
  const auto id = environment("SLURM_JOB_ID");
  if (const auto left = leave_slurm_summary(node, *drainer.site, id, environment("SLURM_JOB_USER")); !left)
    tell_administrator(LOG_INFO, fmt::format("job {} gets no summary: {}", id, left.error().message));
}

// Slurm gives the job's GPUs to the next job only after this has ended.
Result<> end_job(const NodeOptions& node, const slurm::Drainer& drainer) {
  const auto id = environment("SLURM_JOB_ID");
  const bool had_gpus = !environment("SLURM_JOB_GPUS").empty();
  const bool failed = had_gpus && job_has_failed(node, drainer, id);
  if (failed) tell_agent_of_job(node, {{"failed", id}});
  slurm::forget_job(slurm::records_beside(node.socket_path()), id);
  if (!had_gpus) return {};
  tell_agent_of_job(node, Json::object());
  const auto gpus = assess_gpus(node);
  GPUTEND_TRY(gpus);
  auto drained = show_change(drainer.drain(*gpus));
  tell_user(node, drainer);
  return drained;
}

// Runs a hook, and leaves word for the agent of where Slurm is and of how the hook went.
Result<int> run_slurm_hook(const NodeOptions& node, const std::string& name,
                           Result<> (*hook)(const NodeOptions&, const slurm::Drainer&)) {
  const auto config = read_config(node);
  if (!config) tell_administrator(LOG_WARNING, config.error().message);
  const auto settings = config ? config->batch : BatchSettings{};
  const slurm::Notes notes(node.socket_path());
  const auto site = slurm::find_site(settings, notes.site());
  // A run by hand may have another PATH than slurmd's, which the agent must not keep.
  const bool by_slurmd = !environment("SLURMD_NODENAME").empty();
  auto noted = by_slurmd ? notes.note_run_by_slurmd(name) : Result<>();
  if (by_slurmd && site && noted) noted = notes.set_site(*site);
  auto outcome = hook(node, {site, notes, settings.driver_grace, {}});
  if (outcome) outcome = noted;
  // If this fails too, syslog still has the error.
  static_cast<void>(notes.set_outcome(name, outcome ? "" : outcome.error().message));
  GPUTEND_TRY(outcome);
  return 0;
}

}  // namespace

Result<int> slurm_gres(const NodeOptions& node, const std::optional<std::string>& output) {
  const auto text = Asker(node).page(batch::kGresPath);
  GPUTEND_TRY(text);
  if (!output) return print(*text);
  if (output->empty()) return fail("--output needs the name of a file");
  GPUTEND_TRY(slurm::save_gres_conf(*output, *text));
  // The comments say what the other files need.
  return print(text->substr(0, text->find("\nAutoDetect")) + "\n");
}

Result<int> slurm_health(const NodeOptions& node) { return run_slurm_hook(node, "health", check_health); }
Result<int> slurm_prolog(const NodeOptions& node) { return run_slurm_hook(node, "prolog", begin_job); }
Result<int> slurm_epilog(const NodeOptions& node) { return run_slurm_hook(node, "epilog", end_job); }

}  // namespace gputend::cli

#include "actions/step_runner.h"

#include <cerrno>

#include "actions/command_input.h"
#include "actions/site_command.h"
#include "actions/test_step.h"

namespace gputend::actions {
namespace {

bool is_the_runners(const Operation& operation) {
  constexpr std::array kOthers = {Step::kEvict, Step::kDrain, Step::kLease, Step::kAttach, Step::kBoot};
  return !operation.is_response() && operation.step && std::ranges::count(kOthers, *operation.step) == 0;
}

// If a restart forgot such a step, it would be taken twice, the GPU's settings would be lost, or the card
// would return untested.
bool must_be_stored(Step step) {
  return step == Step::kBeforeHook || step == Step::kPersistenceOff || step == Step::kReset ||
         step == Step::kReboot;
}

// One step of a repair.
struct RepairStep {
  AgentApi& agent;
  const StepRunner::Settings& settings;
  const Operation& operation;
  const Snapshot& snapshot;
  std::stop_token stop;
  StepStart start;

  // The repaired GPU comes first.
  std::vector<const GpuState*> gpus() const {
    std::vector<const GpuState*> found;
    for (const auto& gpu : snapshot.gpus) {
      if (operation.targets.contains(gpu.id))
        found.insert(gpu.id.key == operation.work.subject ? found.begin() : found.end(), &gpu);
    }
    return found;
  }

  std::string input(Step step) const { return hook_input(step, gpus(), settings.node_name); }

  Result<std::string> settings_of(const GpuState& gpu, const std::string& wanted = "") const {
    return settings.tools.settings(gpu, wanted, settings.launcher.patience / 4, stop);
  }

  // A GPU that refuses to answer is taken to have the settings of an idle one of its model or, without that,
  // the persistence mode of any other. A job may have changed the compute mode of a busy one.
  std::string settings_of_a_neighbour(const GpuState& gpu) const {
    const auto likeness = [&](const GpuState& other) {
      if (other.identity.vendor != gpu.identity.vendor || !other.sample || other.id == gpu.id) return 0;
      return other.identity.model == gpu.identity.model && other.workloads.empty() ? 2 : 1;
    };
    const auto& neighbour = *std::ranges::max_element(snapshot.gpus, {}, likeness);
    auto words = likeness(neighbour) > 0 ? settings_of(neighbour).value_or("") : "";
    if (likeness(neighbour) == 2) return words;
    return words.starts_with("persistence=") ? words.substr(0, words.find(' ')) : "";
  }

  // It goes on after an error, so that no GPU is left out.
  Result<std::string> apply_settings(Step step, std::map<std::string, std::string>& found) const {
    std::vector<std::string> said;
    bool failed = false;
    for (const auto* gpu : gpus()) {
      const auto entry = operation.work.settings.find(gpu->id.key);
      const auto saved = entry != operation.work.settings.end() ? entry->second : "";
      Result<std::string> now = "nothing to change";
      if (step == Step::kSaveSettings) {
        now = settings_of(*gpu);
        found[gpu->id.key] = now ? *now : settings_of_a_neighbour(*gpu);
      } else if (step == Step::kPersistenceOff && contains(saved, "persistence=1")) {
        now = settings_of(*gpu, "persistence=0");
      } else if (step == Step::kRestoreSettings) {
        now = saved.empty() ? "no settings could be saved" : settings_of(*gpu, saved);
      }
      failed = failed || !now;
      said.push_back(gpu->name + ": " + (now ? *now : now.error().message));
    }
    if (failed) return fail("{}", join(said, "; "));
    return join(said, "; ");
  }

  Result<std::string> run_hook(Step step, const std::vector<std::string>& program) const {
    if (program.empty()) return "it is no longer configured";
    GPUTEND_TRY(run_site_command(program, input(step), settings.actions.reset_timeout, stop));
    return "ran " + program.front();
  }

  Result<std::string> reset(StepReport& report) const {
    if (const auto tool = settings.tools.check_tool(*gpus().front()); !tool) {
      report.not_tried = true;
      return Failure(tool.error());
    }
    const auto lock = settings.tools.lock_resets(settings.actions.reset_timeout, stop);
    report.not_tried = !lock && lock.error().code != EWOULDBLOCK;
    GPUTEND_TRY(lock);
    if (operation.done.contains(Step::kReset)) return "the agent stopped during this step";
    GPUTEND_TRY(settings.tools.reset(gpus(), *lock, settings.actions.reset_timeout, stop));
    return "";
  }

  Result<std::string> take(Step step, StepReport& report) const {
    if (gpus().empty()) return fail("the card has gone");
    if (must_be_stored(step) && start != StepStart::kStored && !operation.done.contains(step) &&
        snapshot.origin == Origin::kHardware) {
      report.not_tried = step == Step::kReset;
      return fail("the state cannot be stored; see the problem `state` in `gputend status`");
    }
    switch (step) {
      case Step::kSaveSettings:
      case Step::kPersistenceOff:
      case Step::kRestoreSettings:
        return apply_settings(step, report.settings);
      case Step::kBeforeHook:
        return run_hook(step, settings.actions.before_reset);
      case Step::kAfterHook:
        return run_hook(step, settings.actions.after_reset);
      case Step::kDetach:
        GPUTEND_TRY(agent.await_release(gpus().front()->identity.vendor));
        return "";
      case Step::kReset:
        return snapshot.origin == Origin::kHardware ? reset(report) : "simulated";
      case Step::kReboot:
        return settings.ask_for_reboot(input(step), stop);
      default:
        return fail("this is no step of a repair");
    }
  }
};

}  // namespace

StepRunner::StepRunner(AgentApi& agent, Settings settings)
    : agent_(agent), settings_(std::move(settings)), subscription_(agent.on_change(worker_)) {
  worker_.start([this](const std::stop_token&) { return round(); });
}

StepRunner::~StepRunner() {
  subscription_.reset();
  worker_.stop();
  for (auto& [id, running] : running_) {
    running.thread.request_stop();
    for (auto& [gpu, stop] : running.stops) stop.request_stop();
  }
  running_.clear();
}

void StepRunner::configure(Settings settings) {
  const std::scoped_lock lock(mutex_);
  settings_ = std::move(settings);
}

Duration StepRunner::round() {
  std::erase_if(running_, [](const auto& entry) { return entry.second.ended.load(); });
  const auto snapshot = agent_.snapshot();
  for (const auto& operation : snapshot->operations) {
    const bool starts = is_the_runners(operation) && !operation.running && !running_.contains(operation.id);
    if (!starts && !running_.contains(operation.id)) continue;
    auto& running = running_[operation.id];
    for (const auto& target : operation.targets) {
      if (starts) running.stops.try_emplace(target.key);
    }
    for (auto& [gpu, stop] : running.stops) {
      if (operation.work.stopped.contains(gpu)) stop.request_stop();
    }
    if (!starts) continue;
    running.thread = std::jthread(
        [this, &running, id = operation.id, step = *operation.step](const std::stop_token& stop) {
          take_step(id, step, running, stop);
          running.ended = true;
          worker_.wake();
        });
  }
  return std::chrono::hours(1);
}

void StepRunner::take_step(std::int64_t id, Step step, const Running& running, const std::stop_token& stop) {
  const auto begun = agent_.begin_step(id, step);
  // An agent that is stopping refuses at once, and is not to be asked without a pause.
  if (!begun) std::this_thread::sleep_for(Duration(100));
  if (begun.value_or(StepStart::kNotDue) == StepStart::kNotDue) return;
  std::unique_lock lock(mutex_);
  const auto settings = settings_;
  lock.unlock();
  const auto snapshot = agent_.snapshot();
  auto operation = *std::ranges::find(snapshot->operations, id, &Operation::id);
  StepReport report{.operation = id, .result = {.step = step}};
  if (step == Step::kTest) {
    std::erase_if(operation.targets,
                  [&](const ComponentId& target) { return !running.stops.contains(target.key); });
    report.tests = run_tests(operation, *snapshot, settings.launcher, running.stops);
  } else {
    const auto said = RepairStep{agent_, settings, operation, *snapshot, stop, *begun}.take(step, report);
    // A GPU that needs a reset may well refuse all else, so those two steps do not end the repair.
    const auto failure =
        step == Step::kSaveSettings || step == Step::kPersistenceOff ? Verdict::kUnknown : Verdict::kFail;
    const bool was_interrupted = operation.done.contains(step);
    const auto success = was_interrupted ? Verdict::kUnknown : Verdict::kPass;
    report.result = {step, said ? success : failure, said ? *said : said.error().message};
    if ((step == Step::kReset || step == Step::kReboot) && !was_interrupted)
      agent_.count_action(std::string(name_of(step)), said ? "done" : "failed");
  }
  // The next run finds the step begun, and knows what to make of that.
  if (!stop.stop_requested()) agent_.report_step(std::move(report));
}

}  // namespace gputend::actions

#pragma once

#include <set>
#include <string>

#include "model/component.h"
#include "model/gpu_test.h"

namespace gputend {

enum class Step : std::uint8_t {
  kWait,     // for the fault to have lasted
  kEvict,    // until the API server has accepted the eviction of every pod on the GPUs, or it is given up
  kDrain,    // until the pods and jobs on the GPUs have gone
  kCommand,  // the site's program
  // The rest belong to tests and repairs. They are in the order in which they are taken, and are compared.
  kHold,
  kLease,  // until the fleet's cap allows the next step
  kSaveSettings,
  kBeforeHook,
  kDetach,  // until our reader has closed the GPUs
  kPersistenceOff,
  kReset,
  kRestoreSettings,
  kAfterHook,
  kAttach,  // until the GPUs answer, without their faults
  kTest,
  kReboot,  // asks for one
  kBoot,    // until the node has come back
  kReturn,
};
template <>
inline constexpr std::array kNames<Step> = {
    "wait",          "evict",       "drain",  "command",         "hold",  "lease",
    "save-settings", "before-hook", "detach", "persistence-off", "reset", "restore-settings",
    "after-hook",    "attach",      "test",   "reboot",          "boot",  "return"};

enum class Plan : std::uint8_t { kRespond, kTest, kRepair };
template <>
inline constexpr std::array kNames<Plan> = {"respond", "test", "repair"};

// The steps of the plan `respond`, in their order.
inline constexpr std::array kResponseSteps = {Step::kWait, Step::kEvict, Step::kDrain, Step::kCommand};

// What has started a test or a repair.
enum class Trigger : std::uint8_t { kCommand, kFault, kNewCard, kFailedJob, kIdle };
template <>
inline constexpr std::array kNames<Trigger> = {"command", "fault", "new-card", "failed-job", "idle"};

struct StepResult {
  Step step = Step::kHold;
  Verdict outcome = Verdict::kPass;
  std::string detail;

  bool operator==(const StepResult&) const = default;
};

// The progress of a test or a repair. GPUs are named by their Identity::id().
struct Work {
  Trigger trigger = Trigger::kCommand;
  std::string by;       // who asked
  std::string subject;  // the GPU that is repaired
  WallTime started;
  std::string boot_id;
  std::optional<TestLevel> level;
  double seconds = 0;  // for which the test runs

  std::vector<Step> todo;  // a step that fails changes what follows it
  bool begun = false;      // the first of them
  int interruptions = 0;   // of steps, by the agent's end
  bool rebooted = false;
  std::vector<StepResult> results;
  std::vector<TestReport> reports;
  std::map<std::string, std::string> settings;  // to be restored, by GPU
  std::map<std::string, std::string> stopped;   // why the test of a GPU is to end early
  std::set<std::string> known_faults;           // those that were open when the test began

  std::string trouble;  // why the repair has failed so far
  bool reboot_may_help = false;
  bool failed_by_drill = false;

  // These are not stored.
  std::string waiting_for;
  std::optional<Verdict> outcome;  // set at the end

  bool has_ahead(Step step) const { return std::ranges::count(todo, step) > 0; }
  bool operator==(const Work&) const = default;
};

// One fault of an incident.
struct Cause {
  ComponentId component;
  Fault fault;  // only what Fault::same_episode() compares is filled in

  bool operator==(const Cause&) const = default;
};

// Ordered steps, which are stored, so they resume after a restart.
//
// A response is about one incident: faults that began together, or that are of the same GPUs. It lasts as
// long as any of its faults, so no step is taken twice. A test or a repair has `work` instead of causes, and
// its targets are stored too.
struct Operation {
  std::int64_t id = 0;
  Plan plan = Plan::kRespond;
  std::vector<Cause> causes;      // the oldest first
  std::set<Step> done;            // a step that must not be repeated is here from its beginning
  std::set<std::string> evicted;  // pods, as namespace/name
  Work work;

  // These follow from the rest and from the settings, and are not stored.
  std::set<ComponentId> targets;  // the causes' components that may be acted on, which a detached one may not
  std::optional<Step> step;       // the one that is due or running; nothing if no step remains
  bool running = false;

  bool active() const { return !targets.empty(); }
  bool is_response() const { return plan == Plan::kRespond; }
  // Whether faults, and not a person or the tests' settings, are its reason.
  bool is_about_faults() const { return active() && (is_response() || work.trigger == Trigger::kFault); }
  // Such a test holds nothing, and ends as soon as somebody takes its GPU.
  bool gives_way() const { return plan == Plan::kTest && work.trigger == Trigger::kIdle; }
  bool operator==(const Operation&) const = default;
};

// A test or a repair that an operator asks for.
struct WorkRequest {
  Plan plan = Plan::kTest;
  std::vector<std::string> gpus;  // by index, UUID or PCI address; for a test, none means all
  TestLevel level = TestLevel::kQuick;
  std::optional<Duration> duration;
  bool dry_run = false;
  std::string by;
};

enum class StepStart : std::uint8_t {
  kNotDue,
  kStored,
  kNotStored,  // it has begun, but a restart would not know that
};

// What came of a step that was taken outside the agent's thread.
struct StepReport {
  std::int64_t operation = 0;
  StepResult result;
  std::map<std::string, std::string> settings;
  std::vector<TestReport> tests;
  bool not_tried = false;  // the reset lacked something that a reboot would not bring
};

}  // namespace gputend

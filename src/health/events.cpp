#include "health/events.h"

#include <fmt/core.h>

#include <algorithm>

#include "health/judge.h"
#include "health/xids.h"

namespace gputend {
namespace {

using namespace std::chrono_literals;

constexpr int kXidDoubleBitError = 48;
constexpr int kXidOffTheBus = 79;
constexpr std::size_t kMostCulprits = 8;
constexpr std::size_t kMostFaults = 64;

struct Meaning {
  std::optional<Rule> rule;
  Health severity = Health::kHealthy;
  Action action = Action::kNone;
  int code = 0;
  std::string_view words;
};

Meaning by_rule(Rule rule) { return {rule, rule_info(rule).severity, rule_info(rule).action}; }

Meaning by_catalogue(Rule rule, const Event& event) {
  const auto info = classify_xid(event);
  return {rule, info.severity, info.action, event.code, info.meaning};
}

Meaning meaning_of(const Event& event) {
  switch (event.kind) {
    case EventKind::kXid:
      return by_catalogue(Rule::kXid, event);
    case EventKind::kOffBus:
      return by_catalogue(Rule::kXid, {.code = kXidOffTheBus});
    case EventKind::kSxidFatal:
    case EventKind::kSxidNonfatal:
      return by_catalogue(Rule::kSxid, event);
    case EventKind::kAerUnrecovered:
      return by_rule(Rule::kPcieUnrecovered);
    case EventKind::kAmdgpuUncorrectable:
      return by_rule(Rule::kAmdgpuUncorrectable);
    case EventKind::kAmdgpuRingTimeout:
      return by_rule(Rule::kAmdgpuTimeout);
    case EventKind::kAmdgpuReset:
      return by_rule(Rule::kAmdgpuReset);
    case EventKind::kAmdgpuResetFailed:
      return by_rule(Rule::kAmdgpuResetFailed);
    // A GPU's own AER errors are judged by their counters.
    case EventKind::kAerNonfatal:
    case EventKind::kAerFatal:
      return {.action = Action::kInspect};
    case EventKind::kAerCorrected:
    case EventKind::kAmdgpuResetDone:
    case EventKind::kNvidiaDriverLoaded:
    case EventKind::kBoot:
      break;
  }
  return {};
}

// The kernel logs nothing when an NVIDIA GPU is reset. Of an event from before any agent watched, a GPU that
// now answers gets the benefit of the doubt if its state says so, or if it has had an hour to show a lasting
// fault.
bool likely_cured(const Event& event, const Meaning& meaning, const Sample* sample) {
  if (sample == nullptr || (meaning.action != Action::kReset && meaning.action != Action::kReboot))
    return false;
  if (const auto verdict = sample->readings[Reading::kRecoveryAction]) return verdict == 0;
  if (meaning.code == kXidDoubleBitError && sample->readings[Reading::kEccUncorrectable])
    return sample->readings[Reading::kEccUncorrectable] == 0;
  return meaning.code != 0 && event.age >= 1h;
}

WallTime time_of(const Event& event, WallTime now) {
  return now - std::chrono::floor<std::chrono::seconds>(event.age.value_or(0ms));
}

void end_event_faults(HealthRecord& record, Action gravest) {
  record.energy_mark.reset();
  std::erase_if(record.faults, [&](const Fault& fault) {
    const auto* const rule = find_rule(fault.rule);
    if (rule == nullptr || rule->recovery != Recovery::kEvent || fault.injected || fault.action > gravest)
      return false;
    return rule->id != Rule::kAmdgpuReset && rule->id != Rule::kAmdgpuTimeout;
  });
}

}  // namespace

Action action_for(const Event& event) { return meaning_of(event).action; }

void judge_event(HealthRecord& record, const Event& event, const Sample* sample, const HealthPolicy& policy,
                 Now now, bool injected) {
  if (event.kind == EventKind::kAmdgpuResetDone || reports_recovery(event)) note_driver_reload(record);
  auto meaning = meaning_of(event);
  if (!meaning.rule) return;
  const bool doubtful = meaning.severity == Health::kUnhealthy && likely_cured(event, meaning, sample);
  if (doubtful) {
    meaning.severity = Health::kDegraded;
    meaning.action = Action::kInspect;
  }
  const Fault probe{.rule = std::string(rule_info(*meaning.rule).name),
                    .subject = meaning.code != 0 ? std::to_string(meaning.code) : "",
                    .severity = meaning.severity};
  const auto severity = severity_of(probe, policy);
  if (severity == Health::kHealthy || (severity == Health::kDegraded && record.faults.size() >= kMostFaults))
    return;

  auto detail = event.text;
  if (meaning.code != 0) {
    detail = fmt::format("{} {}: {}{}", meaning.rule == Rule::kXid ? "Xid" : "SXid", meaning.code,
                         meaning.words, event.text.empty() ? "" : " (" + event.text + ")");
  }
  if (doubtful) detail += "; it is from before gputend started, and the GPU seems to have recovered";
  const auto when = time_of(event, now.wall);
  auto* const fault =
      Findings(record, nullptr, policy, {now.steady, when}, injected)
          .present(*meaning.rule, {detail, 0, probe.subject, meaning.severity, meaning.action});
  if (fault == nullptr) return;
  // Rounded, so that a stream of events does not change the record each second.
  const bool passes = fault->severity != Health::kUnhealthy && severity != Health::kUnhealthy && !injected;
  fault->expires =
      passes
          ? std::optional<WallTime>(std::chrono::ceil<std::chrono::minutes>(doubtful ? now.wall : when) + 1h)
          : std::nullopt;
}

void note_reset(HealthRecord& record) { end_event_faults(record, Action::kReset); }
void note_driver_reload(HealthRecord& record) { end_event_faults(record, Action::kReboot); }

void add_to_journal(Journal& journal, const Event& event, WallTime now, bool duplicate) {
  if (is_cure(event.kind)) return;
  const auto action = action_for(event);
  const auto when = time_of(event, now);
  auto entry = std::ranges::find_if(journal, [&](const JournalEntry& other) {
    return other.code == event.code && other.pci == event.pci && other.kind == event.kind;
  });
  if (entry == journal.end()) {
    if (journal.size() >= kLongestJournal)
      journal.erase(std::ranges::min_element(journal, {}, &JournalEntry::last));
    entry = journal.insert(journal.end(),
                           {.kind = event.kind, .pci = event.pci, .code = event.code, .first = when});
  }
  if (!duplicate || entry->count == 0) ++entry->count;
  entry->action = std::max(entry->action, action);
  entry->last = std::max(entry->last, when);
  if (!event.text.empty()) entry->text = event.text;
  auto& processes = entry->processes;
  if (event.process && std::ranges::find(processes, *event.process) == processes.end()) {
    if (processes.size() >= kMostCulprits) processes.erase(processes.begin());
    processes.push_back(*event.process);
  }
}

}  // namespace gputend

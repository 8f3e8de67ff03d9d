#include "health/judge.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "base/text.h"
#include "health/events.h"
#include "health/expectations.h"
#include "health/xids.h"

namespace gputend {
namespace {

constexpr auto kRelapseWindow = std::chrono::hours(24);
constexpr auto kChronicWindow = std::chrono::days(30);
constexpr std::size_t kMostWithdrawals = 100;

Recovery recovery_of(std::string_view rule_name) {
  const auto* const rule = find_rule(rule_name);
  return rule != nullptr ? rule->recovery : Recovery::kEvent;
}

void judge_contact(Findings& findings, const Observation& seen) {
  const auto contact = seen.contact;
  if (contact == Contact::kUnknown) {
    if (seen.around.single_sample && !seen.reason.empty() && findings.record().faults.empty()) {
      findings.present(Rule::kGpuHung, {.detail = "it gives no reading: " + seen.reason,
                                        .severity = Health::kDegraded,
                                        .action = Action::kInspect});
    }
    return;
  }
  for (const auto& [state, rule] :
       {std::pair(Contact::kLost, Rule::kGpuLost), std::pair(Contact::kMissing, Rule::kGpuMissing),
        std::pair(Contact::kSilent, Rule::kGpuHung)}) {
    if (contact == state) {
      findings.present(rule, {.detail = seen.reason,
                              .action = seen.reset_will_do ? Action::kReset : rule_info(rule).action});
    } else if (contact != Contact::kSilent) {  // Silence disproves nothing.
      findings.absent(rule);
    }
  }
}

// The driver's own verdict, and the two signs of a reset: that verdict is lifted, or the energy count
// restarts.
void judge_recovery(Findings& findings, const Readings& readings) {
  constexpr std::array kAsked = {"", "a reset", "a reboot", "peer-to-peer work to be drained",
                                 "a drain and a reset"};
  auto& record = findings.record();
  const auto verdict = readings[Reading::kRecoveryAction];
  const auto* const asked = findings.find(Rule::kRecoveryAction);
  if (asked != nullptr && needs_reset(asked->evidence) && needs_no_reset(verdict)) note_driver_reload(record);
  if (verdict == 0) {
    findings.absent(Rule::kRecoveryAction);
  } else if (verdict) {
    const auto words = *verdict >= 1 && *verdict < kAsked.size()
                           ? kAsked.at(static_cast<std::size_t>(*verdict))
                           : fmt::format("recovery action {}", *verdict);
    const auto reset = verdict == 2 ? Action::kReboot : Action::kReset;
    findings.present(Rule::kRecoveryAction,
                     {.detail = "the driver asks for " + words,
                      .evidence = *verdict,
                      .severity = needs_reset(verdict) ? Health::kUnhealthy : Health::kDegraded,
                      .action = needs_reset(verdict) ? reset : Action::kInspect});
  }

  const auto energy = readings[Reading::kEnergy];
  if (!(energy > 0)) return;
  if (record.energy_mark && *energy < *record.energy_mark) note_reset(record);
  const bool waiting = std::ranges::any_of(record.faults, [](const Fault& fault) {
    return !fault.injected && !fault.expires && recovery_of(fault.rule) == Recovery::kEvent;
  });
  // The mark trails the count, in steps, so that a glitch is no reset and the record seldom changes.
  const double mark = *energy * 0.9;
  if (!waiting) record.energy_mark.reset();
  if (waiting && mark > 1.25 * record.energy_mark.value_or(0)) record.energy_mark = mark;
}

void judge_sample(Findings& findings, const Observation& seen) {
  const auto& sample = *seen.sample;
  judge_memory(findings, sample, seen.around);
  judge_heat(findings, sample);
  judge_pcie(findings, sample.readings, seen.around);
  judge_fabric(findings, sample, seen.around);
  judge_settings(findings, sample, seen.around);
  judge_speed(findings, sample, seen.around);
  judge_links(findings, sample, seen.around);
  judge_expected_gpu(findings, sample, seen.around);
  // AMD's energy count wraps around, and its driver logs a reset.
  if (seen.around.gpu->vendor == Vendor::kNvidia) judge_recovery(findings, sample.readings);
}

// The drill goes through the same rules as the readings, so that it tests the thresholds too.
void judge_drill(HealthRecord& record, const Observation& seen, const HealthPolicy& policy, Now now) {
  const auto& drill = record.drill;
  HealthRecord pretended;
  Findings findings(pretended, nullptr, policy, now, /*injected=*/true);
  if (drill.hang) judge_contact(findings, {Contact::kSilent, "the GPU does not answer"});
  if (drill.lost) judge_contact(findings, {Contact::kLost, "the GPU is lost"});
  if (drill.xid) judge_event(pretended, {.code = *drill.xid}, nullptr, policy, now, /*injected=*/true);
  if (drill.slow)
    findings.present(Rule::kClockSlow, {.detail = "the core clock is far below that of its peers"});
  Sample sample;
  for (const auto& [block, count] : drill.ecc)
    sample.ecc_blocks.push_back({.block = block, .uncorrectable = count});
  judge_memory(findings, sample, seen.around);
  if (drill.temperature && seen.sample != nullptr) {
    sample.readings.set(Reading::kTemperature, drill.temperature);
    for (const auto limit : {Reading::kSlowdownTemperature, Reading::kShutdownTemperature})
      sample.readings.set(limit, seen.sample->readings[limit]);
    judge_heat(findings, sample);
  }

  const auto twin_in = [](auto& faults, const Fault& fault) {
    return std::ranges::find_if(faults, [&](const Fault& other) { return other.same_as(fault); });
  };
  // The GPU's limits come with its readings; without them, what was found against them stays.
  const bool blind = drill.temperature && seen.sample == nullptr;
  std::erase_if(record.faults, [&](const Fault& fault) {
    const bool heat = is_of(fault, Rule::kOverheating) || is_of(fault, Rule::kTemperatureHigh);
    // Tests and repairs find these, and they last as long as the drill.
    if (drill.active() && recovery_of(fault.rule) == Recovery::kRepair) return false;
    return fault.injected && !(blind && heat) && twin_in(pretended.faults, fault) == pretended.faults.end();
  });
  for (auto& fault : pretended.faults) {
    if (const auto open = twin_in(record.faults, fault); open == record.faults.end()) {
      record.faults.push_back(std::move(fault));
    } else {
      open->detail = fault.detail;
      open->evidence = fault.evidence;
    }
  }
}

void judge_relapses(Findings& findings, WallTime now) {
  auto& record = findings.record();
  const bool out = std::ranges::any_of(record.faults, [&](const Fault& fault) {
    return !fault.injected && blame_for(fault) == Blame::kGpu &&
           severity_of(fault, findings.policy()) == Health::kUnhealthy;
  });
  if (std::exchange(record.withdrawn, out) || !out || findings.policy().mode == HealthMode::kObserve) return;
  auto& days = record.service.withdrawal_days;
  if (days.empty() || now - days.back() >= std::chrono::days(1)) days.push_back(now);
  auto& times = record.withdrawals;
  std::erase_if(times, [&](WallTime time) { return now - time > kRelapseWindow; });
  if (times.size() < kMostWithdrawals) times.push_back(now);
  if (const auto count = static_cast<double>(times.size()); count > findings.threshold(Rule::kRelapsing)) {
    findings.present(Rule::kRelapsing,
                     {.detail = fmt::format("withdrawn {} in a day, first at {}",
                                            count_of(times.size(), "time"), format_time(times.front())),
                      .evidence = count});
  }
}

void judge_chronic(Findings& findings, WallTime now) {
  auto& days = findings.record().service.withdrawal_days;
  std::erase_if(days, [&](WallTime time) { return now - time > kChronicWindow; });
  if (static_cast<double>(days.size()) <= findings.threshold(Rule::kChronic)) {
    findings.absent(Rule::kChronic);
    return;
  }
  findings.present(Rule::kChronic, {.detail = fmt::format("withdrawn on {} of the last 30 days", days.size()),
                                    .evidence = static_cast<double>(days.back().time_since_epoch().count())});
}

}  // namespace

void judge(HealthRecord& record, Trends& trends, const Observation& observation, const HealthPolicy& policy,
           Now now) {
  Findings findings(record, &trends, policy, now, /*injected=*/false);
  judge_contact(findings, observation);
  if (observation.sample != nullptr) {
    if (!observation.sample->placeholder) note_answer(record, now.wall);
    judge_sample(findings, observation);
  } else {
    for (auto& trend : trends) trend.true_since.reset();  // Nothing is known to have lasted through a gap.
  }
  expire(record, now.wall);
  judge_relapses(findings, now.wall);
  judge_chronic(findings, now.wall);
  if (record.drill.active() || std::ranges::any_of(record.faults, &Fault::injected))
    judge_drill(record, observation, policy, now);
}

void expire(HealthRecord& record, WallTime now) {
  std::erase_if(record.faults, [&](const Fault& fault) { return fault.expires && *fault.expires <= now; });
}

void clear(HealthRecord& record, const RuleInfo* rule) {
  // Whoever ends a drill does not mean to wave a real fault through.
  if (rule == nullptr && std::exchange(record.drill, Drill()).active()) {
    std::erase_if(record.faults, std::mem_fn(&Fault::injected));
    return;
  }
  std::erase_if(record.faults, [&](const Fault& fault) {
    if (rule != nullptr && (fault.rule != rule->name || fault.injected)) return false;
    switch (recovery_of(fault.rule)) {
      case Recovery::kCounter:
      case Recovery::kLifetime:
        record.acknowledgements.push_back(
            {.rule = fault.rule, .subject = fault.subject, .evidence = fault.evidence});
        return true;
      case Recovery::kClear:
        record.withdrawals.clear();
        return true;
      case Recovery::kTest:
        // The site may have slowed the card on purpose.
        if (is_of(fault, Rule::kTestSlow)) record.service.best_rates.clear();
        return true;
      case Recovery::kRepair:
        // Whoever has seen to the card may have given it other settings.
        if (is_of(fault, Rule::kNotRepaired)) record.service.unrestored.clear();
        return true;
      case Recovery::kEvent:
        return true;
      case Recovery::kCauseGone:
      case Recovery::kUncordon:
      case Recovery::kAttach:
      case Recovery::kRepairEnds:
        break;
    }
    return false;
  });
}

void note_reboot(HealthRecord& record) {
  const auto is_fixed = [](const auto& entry) {
    const auto recovery = recovery_of(entry.rule);
    return recovery != Recovery::kLifetime && recovery != Recovery::kClear && recovery != Recovery::kTest &&
           recovery != Recovery::kRepair;
  };
  std::erase_if(record.faults, [&](const Fault& fault) { return is_fixed(fault) || fault.injected; });
  std::erase_if(record.acknowledgements, is_fixed);
  record.drill = Drill();
  record.links_seen_up = 0;
  record.energy_mark.reset();
  // A fault that comes back after a reboot is a relapse.
  record.withdrawn = record.withdrawn && std::ranges::count(record.faults, Blame::kGpu, blame_for) > 0;
}

Health severity_of(const Fault& fault, const HealthPolicy& policy) {
  const auto rule = policy.rules.find(fault.rule);
  const auto of_rule =
      rule != policy.rules.end() ? rule->second.severity.value_or(fault.severity) : fault.severity;
  if (!is_of(fault, Rule::kXid) && !is_of(fault, Rule::kSxid)) return of_rule;

  const auto& codes = is_of(fault, Rule::kXid) ? policy.xids : policy.sxids;
  const auto of_code = codes.find(parse_integer<int>(fault.subject).value_or(0));
  // For a whole catalogue the operator's severity is a ceiling: it does not make faults of applications'
  // errors.
  return of_code != codes.end() ? of_code->second : std::min(fault.severity, of_rule);
}

std::vector<Fault> faults_in_force(std::vector<Fault> faults, const HealthPolicy& policy) {
  for (auto& fault : faults) fault.severity = severity_of(fault, policy);
  std::erase_if(faults, [](const Fault& fault) { return fault.severity == Health::kHealthy; });
  std::ranges::stable_sort(faults, std::greater(), [](const Fault& fault) {
    return std::tuple(fault.severity, !fault.injected, fault.action);
  });
  return faults;
}

Health verdict(std::span<const Fault> faults, const HealthPolicy& policy) {
  auto worst = Health::kHealthy;
  for (const auto& fault : faults) {
    const bool enforced = policy.mode == HealthMode::kEnforce || blame_for(fault) == Blame::kOperator;
    worst = std::max(worst, enforced ? fault.severity : std::min(fault.severity, Health::kDegraded));
  }
  return worst;
}

Blame blame_for(const Fault& fault) {
  // The driver asks for a reboot on every GPU when one of them needs it.
  const bool is_verdict =
      is_of(fault, Rule::kRecoveryAction) ||
      (is_of(fault, Rule::kXid) && parse_integer<int>(fault.subject) == kXidRecoveryAction);
  if (is_verdict && fault.action == Action::kReboot) return Blame::kNode;
  const auto* const rule = find_rule(fault.rule);
  return rule != nullptr ? rule->blame : Blame::kNode;
}

}  // namespace gputend

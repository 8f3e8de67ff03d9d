#include "health/judge.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace gputend {
namespace {

// Applies what the rules find to a record. A rule that cannot tell says nothing, and nothing changes.
class Findings {
 public:
  Findings(HealthRecord& record, bool injected, WallTime now)
      : record_(record), injected_(injected), now_(now) {}

  void present(Rule rule, std::string_view subject, double evidence, std::string detail) {
    const auto matches = about(rule, subject);
    if (!injected_) {
      const auto cleared = std::ranges::find_if(record_.acknowledgements, matches);
      if (cleared != record_.acknowledgements.end() && cleared->evidence == evidence) return;
      std::erase_if(record_.acknowledgements, matches);
    }
    auto fault = make_fault(rule, std::move(detail), now_);
    fault.subject = subject;
    fault.injected = injected_;
    fault.evidence = evidence;
    for (auto& open : record_.faults) {
      if (!matches(open) || open.injected != injected_) continue;
      fault.since = open.since;
      open = std::move(fault);
      return;
    }
    record_.faults.push_back(std::move(fault));
  }

  void absent(Rule rule, std::string_view subject = "") {
    const auto matches = about(rule, subject);
    std::erase_if(record_.faults,
                  [&](const Fault& fault) { return matches(fault) && fault.injected == injected_; });
    if (!injected_) std::erase_if(record_.acknowledgements, matches);
  }

 private:
  struct About {
    std::string_view rule;
    std::string_view subject;
    bool operator()(const auto& entry) const { return entry.rule == rule && entry.subject == subject; }
  };
  static About about(Rule rule, std::string_view subject) { return {rule_info(rule).name, subject}; }

  HealthRecord& record_;
  bool injected_;
  WallTime now_;
};

void judge_contact(Findings& findings, const Observation& seen) {
  switch (seen.contact) {
    case Contact::kUnknown:
      break;
    case Contact::kAnswering:
      findings.absent(Rule::kGpuLost);
      findings.absent(Rule::kGpuHung);
      break;
    case Contact::kLost:
      findings.present(Rule::kGpuLost, "", 0, seen.reason);
      findings.absent(Rule::kGpuHung);
      break;
    case Contact::kSilent:
      findings.present(Rule::kGpuHung, "", 0, seen.reason);
      break;
  }
}

void judge_ecc(Findings& findings, const Sample& sample, const HealthPolicy& policy) {
  const auto judge_count = [&](EccBlock block, std::uint64_t count, std::string_view place) {
    const auto configured = policy.ecc_thresholds.find(block);
    const auto threshold = configured != policy.ecc_thresholds.end() ? configured->second : 0;
    if (count <= threshold) {
      findings.absent(Rule::kEccUncorrectable, name_of(block));
      return;
    }
    findings.present(
        Rule::kEccUncorrectable, name_of(block), static_cast<double>(count),
        fmt::format("{} in {} (threshold {})", count_of(count, "uncorrectable ECC error"), place, threshold));
  };
  for (const auto& counts : sample.ecc_blocks) {
    if (counts.uncorrectable) judge_count(counts.block, *counts.uncorrectable, name_of(counts.block));
  }
  // NVIDIA has one count, which is held to the memory controller's threshold.
  if (const auto total = sample.readings[Reading::kEccUncorrectable];
      total >= 0 && sample.ecc_blocks.empty()) {
    judge_count(EccBlock::kUmc, static_cast<std::uint64_t>(*total), "memory");
  }
}

// The drill goes through the same rules as the readings, so that it tests the thresholds too.
void judge_drill(HealthRecord& record, const HealthPolicy& policy, WallTime now) {
  const auto& drill = record.drill;
  Findings findings(record, /*injected=*/true, now);
  auto contact = drill.hang ? Contact::kSilent : Contact::kAnswering;
  if (drill.lost) contact = Contact::kLost;
  judge_contact(findings,
                {.contact = contact, .reason = drill.lost ? "the GPU is lost" : "the GPU does not answer"});
  Sample sample;
  for (const auto block : values_of<EccBlock>()) {
    sample.ecc_blocks.push_back(
        {.block = block, .uncorrectable = drill.ecc.contains(block) ? drill.ecc.at(block) : 0});
  }
  judge_ecc(findings, sample, policy);
}

}  // namespace

void judge(HealthRecord& record, const Observation& observation, const HealthPolicy& policy, WallTime now) {
  Findings findings(record, /*injected=*/false, now);
  judge_contact(findings, observation);
  if (observation.sample != nullptr) judge_ecc(findings, *observation.sample, policy);
  if (record.drill.active()) {
    judge_drill(record, policy, now);
  } else {
    std::erase_if(record.faults, [](const Fault& fault) { return fault.injected; });
  }
}

void clear(HealthRecord& record) {
  record.drill = {};
  std::erase_if(record.faults, [&](const Fault& fault) {
    const auto* const rule = find_rule(fault.rule);
    if (fault.injected || rule == nullptr) return true;
    if (rule->recovery == Recovery::kCauseGone) return false;
    record.acknowledgements.push_back(
        {.rule = fault.rule, .subject = fault.subject, .evidence = fault.evidence});
    return true;
  });
}

void note_reboot(HealthRecord& record) { record = {}; }

Fault make_fault(Rule rule, std::string detail, WallTime now) {
  const auto& info = rule_info(rule);
  return {.rule = std::string(info.name),
          .severity = info.severity,
          .action = info.action,
          .detail = std::move(detail),
          .since = now};
}

Health verdict(std::span<const Fault> faults, const HealthPolicy& policy) {
  auto worst = Health::kHealthy;
  for (const auto& fault : faults) worst = std::max(worst, fault.severity);
  return policy.mode == HealthMode::kObserve ? std::min(worst, Health::kDegraded) : worst;
}

}  // namespace gputend

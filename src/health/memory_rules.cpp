#include <fmt/core.h>

#include "base/text.h"
#include "health/sample_rules.h"

namespace gputend {
namespace {

using enum Reading;

void judge_uncorrectable(Findings& findings, const Sample& sample) {
  const auto judge_count = [&](EccBlock block, std::uint64_t count, std::string_view place) {
    const auto& thresholds = findings.policy().ecc_thresholds;
    const auto threshold = thresholds.contains(block) ? thresholds.at(block) : 0;
    if (count <= threshold) {
      findings.absent(Rule::kEccUncorrectable, name_of(block));
      return;
    }
    findings.present(Rule::kEccUncorrectable,
                     {.detail = fmt::format("{} in {} (threshold {})",
                                            count_of(count, "uncorrectable ECC error"), place, threshold),
                      .evidence = static_cast<double>(count),
                      .subject = std::string(name_of(block))});
  };
  for (const auto& counts : sample.ecc_blocks) {
    if (counts.uncorrectable) judge_count(counts.block, *counts.uncorrectable, name_of(counts.block));
  }
  // NVIDIA has one count, which is held to the memory controller's threshold.
  if (const auto total = sample.readings[kEccUncorrectable]; total >= 0 && sample.ecc_blocks.empty()) {
    judge_count(EccBlock::kUmc, static_cast<std::uint64_t>(std::min(*total, 1e18)), "memory");
  }
}

// Rows are remapped from Ampere on; older GPUs and AMD's retire pages.
struct Repair {
  const char* subject;
  Reading pending, failed, for_uncorrectable;
};

void judge_repair(Findings& findings, const Readings& readings, const Repair& repair) {
  // One more repair is new evidence against an earlier `clear`.
  const auto grave = readings[repair.for_uncorrectable];
  const double evidence = grave.value_or(readings[kRetiredPages].value_or(0));
  if (readings[repair.pending] == 0) findings.absent(Rule::kRepairPending, repair.subject);
  if (readings[repair.pending] > 0) {
    findings.present(
        Rule::kRepairPending,
        {.detail = fmt::format("a bad memory {} stays in use until the next reset", repair.subject),
         .evidence = evidence,
         .subject = repair.subject,
         .severity = grave == 0 ? Health::kDegraded : Health::kUnhealthy});
  }
  if (readings[repair.failed] == 0) findings.absent(Rule::kRepairFailed, repair.subject);
  if (readings[repair.failed] > 0) {
    findings.present(Rule::kRepairFailed,
                     {.detail = fmt::format("a bad memory {} could not be taken out of use", repair.subject),
                      .evidence = evidence,
                      .subject = repair.subject});
  }
}

}  // namespace

void judge_memory(Findings& findings, Vendor vendor, const Sample& sample) {
  const auto& readings = sample.readings;
  judge_uncorrectable(findings, sample);
  findings.over_rate(Rule::kEccStorm, readings[kEccCorrectable], "correctable ECC error");
  findings.over_threshold(Rule::kFatalError, readings[kFatalErrors], "fatal RAS event");
  judge_repair(findings, readings, {"row", kRemapPending, kRemapFailed, kRemappedRowsUncorrectable});
  judge_repair(findings, readings,
               {"page", kRetirementPending, kRetirementFailed, kRetiredPagesUncorrectable});
  findings.over_threshold(vendor == Vendor::kNvidia ? Rule::kRetiredPages : Rule::kBadPages,
                          readings[kRetiredPages], "retired page");
  findings.over_threshold(Rule::kRemappedRows, readings[kRemappedRowsUncorrectable], "remapped row");
  if (readings[kSramThresholdExceeded] == 0) findings.absent(Rule::kSramErrors);
  if (readings[kSramThresholdExceeded] > 0) {
    findings.present(Rule::kSramErrors, {.detail = "uncorrectable SRAM errors have passed NVIDIA's limit",
                                         .evidence = readings[kEccLifetimeUncorrectable].value_or(0)});
  }
}

}  // namespace gputend

#include "health/rules.h"

#include <algorithm>

namespace gputend {
namespace {

using enum Rule;
using enum Health;
using enum Action;
using enum Recovery;

constexpr auto kRules = std::to_array<RuleInfo>({
    {kEccUncorrectable, "ecc_uncorrectable", kUnhealthy, kReset, kCounter,
     "More uncorrectable ECC errors since the last reset than the threshold allows."},
    {kGpuLost, "gpu_lost", kUnhealthy, kReboot, kCauseGone,
     "The driver says the GPU is lost, or no longer lists it."},
    {kGpuHung, "gpu_hung", kUnhealthy, kReset, kCauseGone,
     "The GPU has given no reading for `hang_timeout`, while the driver answers for others."},
    {kDriverHung, "driver_hung", kUnhealthy, kReboot, kCauseGone,
     "No call into the driver has returned for `hang_timeout`. A fault of the node."},
    {kDriverUnavailable, "driver_unavailable", kUnhealthy, kInspect, kCauseGone,
     "A driver that worked in this boot has been gone or failing for `hang_timeout`. A fault of the node."},
});

}  // namespace

std::span<const RuleInfo> rules() { return kRules; }

const RuleInfo& rule_info(Rule rule) { return *std::ranges::find(kRules, rule, &RuleInfo::id); }

const RuleInfo* find_rule(std::string_view name) {
  const auto* const found = std::ranges::find(kRules, name, &RuleInfo::name);
  return found != kRules.end() ? found : nullptr;
}

}  // namespace gputend

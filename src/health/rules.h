#pragma once

#include <span>
#include <string_view>

#include "model/fault.h"

namespace gputend {

enum class Rule : std::uint8_t { kEccUncorrectable, kGpuLost, kGpuHung, kDriverHung, kDriverUnavailable };

// What ends a fault, apart from a reboot.
enum class Recovery : std::uint8_t {
  kCauseGone,  // the condition passes; clearing it while it lasts has no effect
  kCounter,    // the count restarts, or an operator clears it, which holds until the count changes
};

struct RuleInfo {
  Rule id;
  std::string_view name;
  Health severity;
  Action action;
  Recovery recovery;
  std::string_view meaning;
};

std::span<const RuleInfo> rules();
const RuleInfo& rule_info(Rule rule);
// Null for a name that a later release stored.
const RuleInfo* find_rule(std::string_view name);

}  // namespace gputend

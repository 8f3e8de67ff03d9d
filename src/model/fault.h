#pragma once

#include <cstdint>
#include <string>

#include "base/time.h"
#include "model/names.h"

namespace gputend {

// In order of gravity. A degraded GPU is still offered; an unhealthy one is withdrawn.
enum class Health : std::uint8_t { kHealthy, kDegraded, kUnhealthy };
template <>
inline constexpr std::array kNames<Health> = {"healthy", "degraded", "unhealthy"};

// What the operator should do next.
enum class Action : std::uint8_t { kNone, kInspect, kRestartJob, kReset, kReboot, kReplace };
template <>
inline constexpr std::array kNames<Action> = {"none", "inspect", "restart-job", "reset", "reboot", "replace"};

// A rule, a subject and the injected flag together identify a fault of a GPU.
struct Fault {
  std::string rule;
  std::string subject;  // tells apart the faults of one rule, such as two ECC blocks
  bool injected = false;
  Health severity = Health::kUnhealthy;
  Action action = Action::kNone;
  std::string detail;
  WallTime since;
  double evidence = 0;  // the count or reading behind it

  bool operator==(const Fault&) const = default;
};

}  // namespace gputend

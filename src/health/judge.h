#pragma once

#include <string>

#include "health/rules.h"
#include "model/policy.h"
#include "model/record.h"

// From observations and earlier faults to verdicts. Nothing here reads a clock or a file.
namespace gputend {

enum class Contact : std::uint8_t {
  kUnknown,  // a doubt: it opens no fault and closes none
  kAnswering,
  kLost,
  kSilent,  // for longer than the hang timeout
};

struct Observation {
  Contact contact = Contact::kUnknown;
  std::string reason;              // for kLost and kSilent
  const Sample* sample = nullptr;  // only while fresh
};

void judge(HealthRecord& record, const Observation& observation, const HealthPolicy& policy, WallTime now);

// An operator's `clear`. What is still happening comes back with the next judge().
void clear(HealthRecord& record);

void note_reboot(HealthRecord& record);

Fault make_fault(Rule rule, std::string detail, WallTime now);

// In observe mode nothing is worse than degraded.
Health verdict(std::span<const Fault> faults, const HealthPolicy& policy);

}  // namespace gputend

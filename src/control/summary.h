#pragma once

#include <string>

#include "model/snapshot.h"

namespace gputend {

// The values are the exit codes of `gputend check`.
enum class Outcome : std::uint8_t { kUsable, kUnhealthy, kUnknown };
template <>
inline constexpr std::array kNames<Outcome> = {"usable", "unhealthy", "unknown"};

struct Summary {
  Outcome outcome = Outcome::kUnknown;
  std::string line;
};

Summary summarise(const Snapshot& snapshot);

}  // namespace gputend

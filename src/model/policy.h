#pragma once

#include <cstdint>
#include <map>

#include "base/time.h"
#include "model/sample.h"

namespace gputend {

enum class HealthMode : std::uint8_t { kEnforce, kObserve };
template <>
inline constexpr std::array kNames<HealthMode> = {"enforce", "observe"};

// The operator's say in how GPUs are judged.
struct HealthPolicy {
  HealthMode mode = HealthMode::kEnforce;
  Duration hang_timeout = std::chrono::seconds(30);
  std::map<EccBlock, std::uint64_t> ecc_thresholds;  // 0 for a block that is not named
};

}  // namespace gputend

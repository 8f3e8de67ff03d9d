#pragma once

#include "model/readings.h"

namespace gputend {

// From Ada on, a GPU states its limits as values of its temperature margin ("T.Limit"), which falls as the
// GPU warms up: a slowdown at -2 comes two degrees after the margin has run out.
struct MarginLimits {
  std::optional<double> slowdown;
  std::optional<double> shutdown;

  // Some cards give zeros for both, which would put the shutdown at an ordinary temperature.
  bool usable() const { return slowdown < 0 && slowdown && !(shutdown >= slowdown); }

  // Sets the two limits as core temperatures, from the temperature and the margin of one moment.
  void apply(Readings& readings) const {
    const auto core = readings[Reading::kTemperature];
    const auto margin = readings[Reading::kTemperatureMargin];
    const auto at = [&](std::optional<double> limit) {
      return usable() && core && margin && limit ? std::optional(*core + *margin - *limit) : std::nullopt;
    };
    readings.set(Reading::kSlowdownTemperature, at(slowdown));
    readings.set(Reading::kShutdownTemperature, at(shutdown));
  }
};

}  // namespace gputend

#pragma once

#include <array>

#include "base/time.h"
#include "model/readings.h"
#include "sources/nvidia/gpu_calls.h"

namespace gputend::nvml {

// GPU performance monitoring (GPM) of one GPU or GPU instance, which Hopper and later have. Each value is an
// average over the time between two calls.
class Profiler {
 public:
  explicit Profiler(const Api& api, std::optional<unsigned> gpu_instance = {})
      : api_(api), gpu_instance_(gpu_instance) {}
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  // Sets or forgets its readings. After a failure it starts afresh.
  void read(GpuCalls& gpu, Readings& readings);

  // Whether it has a first sample and no values yet, so that the next call should not wait long.
  bool warming_up() const { return warming_up_; }

 private:
  bool take_sample(GpuCalls& gpu);

  const Api& api_;
  std::optional<unsigned> gpu_instance_;
  std::array<GpmSample, 2> samples_{};  // the older first
  std::optional<Instant> sampled_;
  bool warming_up_ = false;
};

}  // namespace gputend::nvml

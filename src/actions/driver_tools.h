#pragma once

#include <stop_token>

#include "base/files.h"
#include "model/snapshot.h"

namespace gputend::actions {

// Changes real GPUs, through child processes that have deadlines.
struct DriverTools {
  std::vector<std::string> own_command;
  Path host_root;
  std::vector<Path> driver_roots;
  Path reset_lock;

  // See gpu_settings().
  Result<std::string> settings(const GpuState& gpu, const std::string& wanted, Duration timeout,
                               const std::stop_token& stop) const;
  // Fails if this machine lacks what resets the GPU.
  Result<> check_tool(const GpuState& gpu) const;
  // Waits until no earlier reset is running. Its process may have outlived an agent, or be stuck in the
  // kernel. The error is EWOULDBLOCK if it does not end in time.
  Result<Fd> lock_resets(Duration timeout, const std::stop_token& stop) const;
  // Resets GPUs that go down together, in a process that inherits the lock. A refusal names what is in the
  // way.
  Result<> reset(const std::vector<const GpuState*>& gpus, const Fd& lock, Duration timeout,
                 const std::stop_token& stop) const;
};

}  // namespace gputend::actions

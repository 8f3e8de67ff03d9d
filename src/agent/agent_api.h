#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/result.h"
#include "model/record.h"
#include "model/snapshot.h"

namespace gputend {

// The agent as its outlets see it. Every method is safe from any thread, and none waits for a driver.
class AgentApi {
 public:
  virtual ~AgentApi() = default;

  virtual std::shared_ptr<const Snapshot> snapshot() const = 0;

  // Calls `wake` whenever more than readings has changed, until the result is destroyed. `wake` must return
  // at once and not call the agent.
  using Subscription = std::shared_ptr<void>;
  [[nodiscard]] virtual Subscription on_change(std::function<void()> wake) = 0;

  // These give the GPU's index. By then the change is stored and in the snapshot.
  virtual Result<int> inject(const std::string& gpu, const Drill& drill) = 0;
  virtual Result<int> clear(const std::string& gpu) = 0;

  // Shown in the log, `status` and the metrics, until an empty message withdraws it.
  virtual void report_problem(const std::string& part, const std::string& message) = 0;
};

}  // namespace gputend

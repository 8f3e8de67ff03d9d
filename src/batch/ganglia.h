#pragma once

#include "agent/agent_api.h"
#include "base/worker.h"
#include "model/batch_settings.h"

namespace gputend::batch {

// Feeds gmond, under the names of Ganglia's NVML module.
class GangliaFeed {
 public:
  GangliaFeed(AgentApi& agent, GangliaSettings settings);

 private:
  Duration step();

  AgentApi& agent_;
  GangliaSettings settings_;
  std::shared_ptr<const Snapshot> previous_;
  Worker worker_;
};

}  // namespace gputend::batch

#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "actions/cases.h"
#include "agent/agent_api.h"
#include "agent/cluster_api.h"
#include "base/worker.h"

namespace gputend::actions {

// Taints, evicts and runs the site's command, on a thread of its own, as far as the settings ask.
class Actor {
 public:
  // `cluster` is null outside Kubernetes.
  Actor(AgentApi& agent, std::unique_ptr<ClusterApi> cluster, std::string node_name, ActionSettings settings);

  void configure(const ActionSettings& settings);

 private:
  // What has been done about one case, in this run.
  struct Progress {
    Instant first_seen;
    std::set<std::string> done;
  };

  Duration step(const std::stop_token& stop);
  Result<> act(const Snapshot& snapshot, const std::vector<Case>& cases, const std::vector<Case>& due,
               const std::stop_token& stop);
  Result<bool> keep_turn(bool wanted);
  Result<> keep_taint(bool wanted);
  Result<> evict(const Snapshot& snapshot, const std::vector<Case>& due, bool may);
  void run_command(const Snapshot& snapshot, const Case& found, bool may, const std::stop_token& stop);
  // Says once what a dry run would do.
  void rehearse(const Case& found, const std::string& action, const std::string& what);

  AgentApi& agent_;
  std::unique_ptr<ClusterApi> cluster_;
  std::string node_name_;

  std::mutex mutex_;
  ActionSettings configured_;

  ActionSettings settings_;  // this step's
  std::map<std::string, Progress> progress_;
  // Unknown at the start: an earlier run may have left either behind.
  std::optional<bool> has_turn_;
  std::optional<bool> tainted_;
  Instant renew_at_;
  Instant next_attempt_;

  Worker worker_;
  AgentApi::Subscription subscription_;
};

}  // namespace gputend::actions

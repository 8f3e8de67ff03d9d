#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "agent/agent_api.h"
#include "base/worker.h"
#include "kubernetes/labels.h"
#include "kubernetes/node_access.h"
#include "kubernetes/notices.h"
#include "model/kubernetes_settings.h"

namespace gputend::kubernetes {

class ApiClient;
class EventQueue;

// Keeps our labels and condition on the Node true and posts events, on a thread of its own. Apart from the
// condition's heartbeat, it writes only when something differs.
class NodeWriter {
 public:
  NodeWriter(AgentApi& agent, NodeAccess node, KubernetesSettings settings);
  ~NodeWriter();

  // Stops, and takes back a condition that says all is well, since nobody will keep it true. It gives up
  // after two seconds.
  void sign_off();

 private:
  using Wanted = std::pair<Labels, Condition>;

  Duration step();
  // False while a new fault waits for the kubelet to name its pods.
  bool queue_events(const Snapshot& snapshot);
  void remember_pod_uids(const Snapshot& snapshot);
  void queue_for_pod(Notice notice);
  // Whether somebody has changed what we wrote, and it is time to put it back.
  bool needs_repair();
  Result<> write(const Wanted& wanted);

  AgentApi& agent_;
  NodeAccess node_;
  KubernetesSettings settings_;
  std::unique_ptr<ApiClient> api_;
  std::unique_ptr<EventQueue> events_;
  std::optional<Wanted> written_;
  std::optional<std::uint64_t> revision_;  // of the last snapshot whose faults were noticed
  std::vector<FaultChange> noticed_;
  std::vector<PodXid> queued_xids_;
  std::map<std::string, std::string> pod_uids_;
  std::int64_t told_entry_ = 0;           // the last of the history
  std::shared_ptr<const void> repaired_;  // the watch's view that the last repair was for
  std::optional<Instant> repair_due_;
  Duration repair_delay_ = std::chrono::seconds(1);
  Instant last_repair_;
  Instant next_check_;
  Instant next_attempt_;
  Worker worker_;
  AgentApi::Subscription subscription_;
  std::shared_ptr<void> node_subscription_;
};

}  // namespace gputend::kubernetes

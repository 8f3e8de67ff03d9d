#pragma once

#include <list>
#include <mutex>
#include <optional>

#include "agent/agent_api.h"
#include "agent/node.h"
#include "sources/source.h"
#include "store/store.h"

namespace gputend {

// Feeds the sources' reports to the Node, stores what must last and publishes snapshots.
class Agent final : public AgentApi {
 public:
  // Without a store nothing is kept.
  Agent(const NodeSettings& settings, std::vector<std::unique_ptr<Source>> sources, NodeRecord remembered,
        std::optional<Store> store);

  // Each of these runs the agent on the calling thread.
  void run_until_settled(Instant deadline);
  void run_until_readable(int stop_fd);

  std::shared_ptr<const Snapshot> snapshot() const override;
  Subscription on_change(std::function<void()> wake) override;
  Result<int> inject(const std::string& gpu, const Drill& drill) override;
  Result<int> clear(const std::string& gpu) override;
  void report_problem(const std::string& part, const std::string& message) override;

 private:
  // False if `stop_fd` became readable.
  bool wait(Duration limit, int stop_fd);
  void step();

  // These need mutex_.
  void publish();
  void save(Instant now);
  bool set_problem(const std::string& part, const std::string& message);

  Duration interval_;
  std::vector<std::unique_ptr<Source>> sources_;

  std::mutex mutex_;
  Node node_;
  std::optional<Store> store_;
  std::optional<NodeRecord> saved_;
  Instant next_save_attempt_;
  std::map<std::string, std::string> problems_;
  std::list<std::function<void()>> listeners_;

  // Apart, so that a reader never waits for the disk.
  mutable std::mutex snapshot_mutex_;
  std::shared_ptr<const Snapshot> snapshot_ = std::make_shared<Snapshot>();
};

}  // namespace gputend

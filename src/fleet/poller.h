#pragma once

#include <future>

#include "fleet/targets.h"
#include "http/client.h"
#include "status/document.h"

namespace gputend::fleet {

// One line of the table. The counts are empty for a node that has not answered.
struct NodeSummary {
  std::string address;
  std::string node;
  Outcome outcome = Outcome::kUnknown;
  std::string summary;
  std::optional<int> gpus;
  std::optional<int> usable;
  std::optional<int> free;
  std::optional<int> waiting;  // jobs
  std::optional<Origin> origin;
  std::string version;
  bool has_warnings = false;
};

// Asks many agents for their status at once.
class Poller {
 public:
  struct Settings {
    std::optional<http::TlsClient> tls;  // needed if a target uses TLS
    std::string authorization;           // the header's value, if any
    std::string path;
    Duration timeout{};
  };
  // Call it before the first poll.
  void configure(Settings settings) { settings_ = std::move(settings); }

  // The worst first. It returns soon after the timeout, whatever the agents and the name servers do.
  std::vector<NodeSummary> poll(const std::vector<Target>& targets);

 private:
  Settings settings_;
  // By address. One that is stuck in the look-up of its name is not asked again meanwhile.
  std::map<std::string, std::future<NodeSummary>> asking_;
};

}  // namespace gputend::fleet

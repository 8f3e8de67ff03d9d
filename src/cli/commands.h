#pragma once

#include "cli/options.h"
#include "model/change.h"

// Each command gives its exit status, or an error for main() to print.
namespace gputend::cli {

struct ServeOptions {
  std::string listen = ":9400";
  bool kubernetes = false;
  std::string node_name;
  std::string kubeconfig;
};

struct MetricsClientOptions {
  std::string socket;
  std::string verb = "list";
  std::string id = "1";
  std::string ecc_file;
  bool json = false;
};

struct ReaderOptions {
  std::string vendor;
  int interval_ms = 0;
  std::vector<std::string> skip;
};

Result<int> serve(const NodeOptions& node, const ServeOptions& options);
Result<int> status(const NodeOptions& node, bool json);
Result<int> check(const NodeOptions& node);
Result<int> metrics(const NodeOptions& node);
Result<int> events(const NodeOptions& node, bool json);
Result<int> change(const NodeOptions& node, const Change& change);
Result<int> metricsclient(const MetricsClientOptions& options);

// Not for users: the agent's child process, and the generator of the reference pages.
Result<int> read_driver(const NodeOptions& node, const ReaderOptions& options);
Result<int> reference(const std::string& page);

}  // namespace gputend::cli

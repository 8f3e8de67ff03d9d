#pragma once

#include <atomic>
#include <memory>

#include "agent/agent_api.h"
#include "base/worker.h"
#include "kubernetes/offers.h"

namespace gputend::kubernetes {

// Keeps one vendor's resource registered with the kubelet, from the time that the node has such GPUs, and
// for as long as no other plugin serves it.
class DevicePlugin {
 public:
  DevicePlugin(AgentApi& agent, Vendor vendor, KubernetesSettings settings);
  ~DevicePlugin();

 private:
  struct Session;

  Duration step();
  Result<> keep_registered(const Snapshot& snapshot, std::vector<Offer> current);
  Result<> check_for_rivals() const;
  Result<> open_session(std::vector<Offer> current);
  bool session_alive() const;
  bool rival_listening() const;
  std::string own_socket() const { return settings_.device_plugin_dir + "/" + resource_.socket; }

  AgentApi& agent_;
  Resource resource_;
  KubernetesSettings settings_;
  std::unique_ptr<Session> session_;
  int failures_ = 0;
  std::atomic<bool> changed_ = false;
  Worker worker_;
  AgentApi::Subscription subscription_;
};

}  // namespace gputend::kubernetes

#pragma once

#include <condition_variable>
#include <mutex>

#include "agent/agent_api.h"
#include "device_plugin.grpc.pb.h"
#include "kubernetes/offers.h"

namespace gputend::kubernetes {

// Answers the kubelet for one resource, for one registration, from the latest snapshot.
class PluginService final : public v1beta1::DevicePlugin::Service {
 public:
  PluginService(const AgentApi& agent, Vendor vendor, const KubernetesSettings& settings)
      : agent_(agent), vendor_(vendor), settings_(settings) {}

  // Sends the list to the kubelet, if it differs from the last.
  void update(std::vector<Offer> offers);
  // Ends the streams, which must happen before the server can stop.
  void close();

  bool watched() const;

  grpc::Status GetDevicePluginOptions(grpc::ServerContext* context, const v1beta1::Empty* request,
                                      v1beta1::DevicePluginOptions* options) override;
  grpc::Status ListAndWatch(grpc::ServerContext* context, const v1beta1::Empty* request,
                            grpc::ServerWriter<v1beta1::ListAndWatchResponse>* stream) override;
  grpc::Status Allocate(grpc::ServerContext* context, const v1beta1::AllocateRequest* request,
                        v1beta1::AllocateResponse* response) override;

 private:
  const AgentApi& agent_;
  Vendor vendor_;
  const KubernetesSettings& settings_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Offer> offers_;
  std::uint64_t revision_ = 1;
  int streams_ = 0;
  bool closed_ = false;
};

}  // namespace gputend::kubernetes

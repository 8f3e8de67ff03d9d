#include "kubernetes/plugin_service.h"

#include "base/log.h"
#include "base/text.h"

namespace gputend::kubernetes {
namespace {

// gRPC's synchronous API can only be asked whether the kubelet has hung up.
constexpr auto kHangUpCheck = std::chrono::seconds(5);

v1beta1::ListAndWatchResponse device_list(const std::vector<Offer>& offers) {
  v1beta1::ListAndWatchResponse list;
  for (const auto& offer : offers) {
    auto& device = *list.add_devices();
    device.set_id(offer.id);
    device.set_health(offer.usable ? "Healthy" : "Unhealthy");
    if (offer.numa) device.mutable_topology()->add_nodes()->set_id(*offer.numa);
  }
  return list;
}

void fill(v1beta1::ContainerAllocateResponse& response, const Grant& grant) {
  response.mutable_envs()->insert(grant.environment.begin(), grant.environment.end());
  response.mutable_annotations()->insert(grant.annotations.begin(), grant.annotations.end());
  for (const auto& node : grant.device_nodes) {
    auto& device = *response.add_devices();
    device.set_container_path(node.path);
    device.set_host_path(node.host_path);
    device.set_permissions("rw");
  }
  for (const auto& file : grant.mounts) {
    auto& mount = *response.add_mounts();
    mount.set_container_path(file.path);
    mount.set_host_path(file.host_path);
    mount.set_read_only(true);
  }
  for (const auto& name : grant.cdi_devices) response.add_cdi_devices()->set_name(name);
}

}  // namespace

void PluginService::update(std::vector<Offer> offers) {
  const std::scoped_lock lock(mutex_);
  if (offers == offers_) return;
  offers_ = std::move(offers);
  ++revision_;
  changed_.notify_all();
}

void PluginService::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

bool PluginService::watched() const {
  const std::scoped_lock lock(mutex_);
  return streams_ > 0;
}

grpc::Status PluginService::GetDevicePluginOptions(grpc::ServerContext* /*context*/,
                                                   const v1beta1::Empty* /*request*/,
                                                   v1beta1::DevicePluginOptions* /*options*/) {
  return grpc::Status::OK;
}

grpc::Status PluginService::ListAndWatch(grpc::ServerContext* context, const v1beta1::Empty* /*request*/,
                                         grpc::ServerWriter<v1beta1::ListAndWatchResponse>* stream) {
  std::unique_lock lock(mutex_);
  ++streams_;
  std::uint64_t sent = 0;
  bool open = true;
  while (open && !closed_) {
    const bool news =
        changed_.wait_for(lock, kHangUpCheck, [&] { return sent != revision_ || closed_; }) && !closed_;
    const auto list = news ? device_list(offers_) : v1beta1::ListAndWatchResponse();
    sent = revision_;
    lock.unlock();
    open = news ? stream->Write(list) : !context->IsCancelled();
    lock.lock();
  }
  --streams_;
  return grpc::Status::OK;
}

grpc::Status PluginService::Allocate(grpc::ServerContext* /*context*/,
                                     const v1beta1::AllocateRequest* request,
                                     v1beta1::AllocateResponse* response) {
  const auto snapshot = agent_.snapshot();
  for (const auto& container : request->container_requests()) {
    const std::vector<std::string> ids(container.device_ids().begin(), container.device_ids().end());
    const auto granted = grant(*snapshot, vendor_, ids, settings_);
    if (!granted) {
      log::warn("refused an allocation: {}", granted.error().message);
      return {grpc::StatusCode::FAILED_PRECONDITION, granted.error().message};
    }
    log::info("allocated {}", join(ids, ", "));
    fill(*response->add_container_responses(), *granted);
  }
  return grpc::Status::OK;
}

}  // namespace gputend::kubernetes

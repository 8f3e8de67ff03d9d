#include "kubernetes/kubelet.h"

#include "device_plugin.grpc.pb.h"
#include "pod_resources.grpc.pb.h"
#include "rpc/rpc.h"

namespace gputend::kubernetes {
namespace {
constexpr auto kTimeout = std::chrono::seconds(3);
}

Result<> register_plugin(const Path& plugin_dir, const std::string& endpoint, const std::string& resource) {
  v1beta1::RegisterRequest request;
  request.set_version("v1beta1");
  request.set_endpoint(endpoint);
  request.set_resource_name(resource);
  v1beta1::Empty reply;
  const auto status = v1beta1::Registration::Stub(rpc::dial(plugin_dir / "kubelet.sock"))
                          .Register(rpc::within(kTimeout).get(), request, &reply);
  if (!status.ok()) return fail("cannot register with the kubelet: {}", status.error_message());
  return {};
}

Result<int> allocatable_devices(const Path& pod_resources_socket, const std::string& resource) {
  v1::AllocatableResourcesResponse reply;
  const auto status = v1::PodResourcesLister::Stub(rpc::dial(pod_resources_socket))
                          .GetAllocatableResources(rpc::within(kTimeout).get(), {}, &reply);
  if (!status.ok()) return fail("cannot ask {}: {}", pod_resources_socket.string(), status.error_message());
  int count = 0;
  for (const auto& devices : reply.devices()) {
    if (devices.resource_name() == resource) count += devices.device_ids_size();
  }
  return count;
}

}  // namespace gputend::kubernetes

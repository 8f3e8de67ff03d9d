#include "kubernetes/kubelet.h"

#include "device_plugin.grpc.pb.h"
#include "pod_resources.grpc.pb.h"
#include "rpc/rpc.h"

namespace gputend::kubernetes {
namespace {
constexpr auto kTimeout = std::chrono::seconds(3);

// Under every id that a plugin may have given it or a part of it.
std::map<std::string, int> gpus_by_device_id(const Snapshot& snapshot) {
  std::map<std::string, int> gpus;
  for (const auto& gpu : snapshot.gpus) {
    gpus[gpu.identity.id()] = gpu.index;

    gpus[gpu.identity.pci.str()] = gpu.index;
    for (const auto& partition : gpu.identity.partitions) gpus[partition.id] = gpu.index;
  }
  return gpus;
}

}  // namespace

Result<Workloads> list_workloads(const Path& pod_resources_socket, const Snapshot& snapshot) {
  v1::ListPodResourcesResponse reply;
  const auto status = v1::PodResourcesLister::Stub(rpc::dial(pod_resources_socket))
                          .List(rpc::within(kTimeout).get(), {}, &reply);
  if (!status.ok()) return fail("cannot ask {}: {}", pod_resources_socket.string(), status.error_message());
  const auto gpus = gpus_by_device_id(snapshot);
  Workloads workloads;
  for (const auto& pod : reply.pod_resources()) {
    for (const auto& container : pod.containers()) {
      for (const auto& devices : container.devices()) {
        for (const auto& id : devices.device_ids()) {
          const auto gpu = gpus.find(id.substr(0, id.find("::")));  // A replica has a suffix.
          if (gpu != gpus.end())
            workloads[gpu->second].insert({pod.pod_namespace(), pod.name(), container.name()});
        }
      }
    }
  }
  return workloads;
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

#include "kubernetes/kubelet.h"

#include "device_plugin.grpc.pb.h"
#include "kubernetes/device_ids.h"
#include "pod_resources.grpc.pb.h"
#include "rpc/rpc.h"

namespace gputend::kubernetes {
namespace {
constexpr auto kTimeout = std::chrono::seconds(3);

Result<v1::ListPodResourcesResponse> list_pods(const Path& socket) {
  const auto channel = rpc::dial(socket);
  GPUTEND_TRY(channel);
  v1::ListPodResourcesResponse reply;
  const auto status = v1::PodResourcesLister::Stub(*channel).List(rpc::within(kTimeout).get(), {}, &reply);
  if (!status.ok()) return fail("cannot ask {}: {}", socket.string(), status.error_message());
  return reply;
}

std::set<DeviceId> device_ids_of(const v1::ContainerResources& container) {
  std::set<DeviceId> device_ids;
  for (const auto& devices : container.devices()) {
    for (const auto& id : devices.device_ids()) device_ids.insert({devices.resource_name(), id});
  }
  return device_ids;
}

void locate(Workload& workload, const std::set<int>& gpus, const Snapshot& snapshot, const NumaNodes& nodes) {
  const auto& pinned = workload.pinned_cpus;
  for (const auto& [node, cpus] : nodes) {
    if (pinned.empty() || std::ranges::find_first_of(cpus, pinned) != cpus.end())
      workload.cpu_nodes.insert(node);
  }
  for (const int gpu : gpus) workload.gpu_nodes.insert(snapshot.gpu(gpu)->identity.numa.value_or(-1));
  if (workload.gpu_nodes.contains(-1) || snapshot.topology->nccl.foreign_nodes) workload.gpu_nodes.clear();
}

// Adds a container's devices to its workload and, where the kubelet accounts for them, to the report.
void add_devices(const v1::ContainerResources& container, const Snapshot& snapshot, bool with_claims,
                 Workload& workload, KubeletReport& report) {
  const auto add = [&](const DeviceId& device, const std::vector<GpuPart>& parts, bool accounted) {
    if (parts.empty()) return;
    workload.devices.insert(device);
    workload.parts.insert(parts.begin(), parts.end());
    if (accounted) report.devices[device] = {workload.pod_name(), parts};
  };
  for (const auto& device : device_ids_of(container)) add(device, parts_of_device(snapshot, device), true);
  for (const auto& claim : container.dynamic_resources()) {
    for (const auto& device : claim.claim_resources()) {
      std::vector<std::string> cdi_names;
      for (const auto& cdi : device.cdi_devices()) cdi_names.push_back(cdi.name());
      add({device.driver_name(), device.device_name()},
          parts_of_claim(snapshot, device.driver_name(), device.device_name(), cdi_names),
          with_claims && device.driver_name() == kDraDriver);
    }
  }
}

}  // namespace

Result<KubeletReport> ask_for_pods(const Path& pod_resources_socket, const Snapshot& snapshot,
                                   bool with_claims) {
  const auto reply = list_pods(pod_resources_socket);
  GPUTEND_TRY(reply);
  // The kubelet's CPUs are those of the kernel that we share with it, whatever the GPUs' origin.
  static const auto nodes = read_numa_nodes("/");
  KubeletReport report{.outcome = KubeletReport::Outcome::kAnswered, .covers = snapshot.catalog};
  for (const auto& pod : reply->pod_resources()) {
    report.pods.insert(pod.pod_namespace() + "/" + pod.name());
    for (const auto& container : pod.containers()) {
      Workload workload{
          .pod_namespace = pod.pod_namespace(), .pod = pod.name(), .container = container.name()};
      add_devices(container, snapshot, with_claims, workload, report);
      std::set<int> gpus;
      for (const auto& part : workload.parts) gpus.insert(part.gpu);
      if (gpus.empty()) continue;
      for (const auto cpu : container.cpu_ids()) workload.pinned_cpus.insert(static_cast<int>(cpu));
      locate(workload, gpus, snapshot, nodes);
      for (const int gpu : gpus) report.workloads[gpu].insert(workload);
    }
  }
  return report;
}

Result<Workloads> list_workloads(const Path& pod_resources_socket, const Snapshot& snapshot) {
  const auto report = ask_for_pods(pod_resources_socket, snapshot, /*with_claims=*/false);
  GPUTEND_TRY(report);
  return report->workloads;
}

Result<> register_plugin(const Path& plugin_dir, const std::string& endpoint, const std::string& resource) {
  const auto channel = rpc::dial(plugin_dir / "kubelet.sock");
  GPUTEND_TRY(channel);
  v1beta1::RegisterRequest request;
  request.set_version("v1beta1");
  request.set_endpoint(endpoint);
  request.set_resource_name(resource);
  v1beta1::Empty reply;
  const auto status =
      v1beta1::Registration::Stub(*channel).Register(rpc::within(kTimeout).get(), request, &reply);
  if (!status.ok()) return fail("cannot register with the kubelet: {}", status.error_message());
  return {};
}

Result<Allocatable> list_allocatable(const Path& pod_resources_socket) {
  const auto channel = rpc::dial(pod_resources_socket);
  GPUTEND_TRY(channel);
  v1::AllocatableResourcesResponse reply;
  const auto status =
      v1::PodResourcesLister::Stub(*channel).GetAllocatableResources(rpc::within(kTimeout).get(), {}, &reply);
  if (!status.ok()) return fail("cannot ask {}: {}", pod_resources_socket.string(), status.error_message());
  Allocatable allocatable;
  for (const auto& devices : reply.devices()) {
    for (const auto& id : devices.device_ids()) allocatable.devices[devices.resource_name()].insert(id);
  }
  for (const auto cpu : reply.cpu_ids()) allocatable.cpus.insert(static_cast<int>(cpu));
  return allocatable;
}

}  // namespace gputend::kubernetes

#include "sources/nvidia/nvidia_device.h"

#include <fmt/ranges.h>

#include "sources/nvidia/nvml_readings.h"
#include "sources/nvidia/processes.h"
#include "sources/pci_bus.h"

namespace gputend {

using nvml::kSuccess;

std::variant<Sample, Unread> NvidiaDevice::sample(bool thorough) {
  if (handle_ == nullptr) {
    const auto status = api_.DeviceGetHandleByPciBusId_v2(pci_.str().c_str(), &handle_);
    if (status != kSuccess) return unread(status, nvml::means_lost(status));
  }
  // Before the counters are read, so that nothing falls between the two.
  if (thorough && events_ == nullptr && Clock::now() >= next_subscription_) subscribe();

  nvml::GpuCalls gpu(handle_);
  nvml::read_quick(api_, gpu, last_);
  if (gpu.lost() == kSuccess && gpu.failing() != kSuccess) return unread(gpu.failing(), /*lost=*/false);
  last_.processes = nvml::read_processes(api_, gpu, host_root_);
  if (thorough) read_thoroughly(gpu);
  if (thorough || profiler_.warming_up() || mig_.warming_up()) read_activity(gpu);
  if (gpu.lost() != kSuccess) return unread(gpu.lost(), /*lost=*/true);
  return last_;
}

void NvidiaDevice::read_thoroughly(nvml::GpuCalls& gpu) {
  using enum Reading;
  auto& readings = last_.readings;
  const auto before = readings;
  nvml::read_costly(api_, gpu, last_);
  read_aer_counters(sysfs(), readings);
  if (const auto mode = readings[kMigEnabled]) mig_enabled_ = mode == 1;
  const auto now = Clock::now();
  const std::chrono::duration<double> gap = now - std::exchange(links_counted_, now);
  for (const auto& [count, rate] :
       {std::pair(kLinkTransmitted, kLinkTransmitRate), std::pair(kLinkReceived, kLinkReceiveRate)}) {
    const bool rose = before[count] && readings[count] >= before[count];  // A reset restarts the counters.
    readings.set(rate, rose ? std::optional(std::round((*readings[count] - *before[count]) / gap.count()))
                            : std::nullopt);
  }
}

void NvidiaDevice::read_activity(nvml::GpuCalls& gpu) {
  profiler_.read(gpu, last_.readings);
  if (!mig_enabled_) mig_.forget();
  last_.partitions = mig_enabled_ ? mig_.sample(gpu) : std::vector<PartitionSample>();
}

// What only the Node's labels need.
void NvidiaDevice::describe(nvml::GpuCalls& gpu, Identity& identity) {
  if (int major = 0, minor = 0; gpu.call(api_.DeviceGetCudaComputeCapability, &major, &minor) == kSuccess)
    identity.compute_capability = (10 * major) + minor;
  if (const auto kind = sysfs().text("class"); !kind.empty()) identity.is_vga = kind.starts_with("0x0300");
  identity.is_virtual = gpu.get(api_.DeviceGetVirtualizationMode) == nvml::kVirtualGpu;
  identity.can_partition = mig_enabled_ || last_.readings[Reading::kMigEnabled];
  const auto fabric = last_.readings[Reading::kFabricReady] == 1
                          ? gpu.get<nvml::FabricInfo>(api_.DeviceGetGpuFabricInfo)
                          : std::nullopt;
  if (fabric && fabric->clusterUuid != decltype(fabric->clusterUuid){}) {
    auto cluster = fmt::format("{:02x}", fmt::join(fabric->clusterUuid, ""));
    for (const std::size_t dash : {20U, 16U, 12U, 8U}) cluster.insert(dash, "-");
    clique_ = fmt::format("{}.{}", cluster, fabric->cliqueId);
  }
  identity.clique = clique_;
}

Identity NvidiaDevice::identify() {
  nvml::GpuCalls gpu(handle_);
  Identity identity{
      .vendor = Vendor::kNvidia,
      .pci = pci_,
      .uuid = gpu.text(api_.DeviceGetUUID),
      .model = gpu.text(api_.DeviceGetName),
      .serial = gpu.text(api_.DeviceGetSerial),
      .vbios = gpu.text(api_.DeviceGetVbiosVersion),
      .numa = numa_node(sysfs()),
      .minor = gpu.get(api_.DeviceGetMinorNumber),
  };
  if (const auto memory = gpu.get<nvml::Memory>(api_.DeviceGetMemoryInfo))
    identity.memory_total_bytes = memory->total;
  if (const auto info = gpu.get<nvml::PciInfo>(api_.DeviceGetPciInfo_v3)) {
    identity.pci_device_id = info->pciDeviceId >> 16U;
  }
  identity.device_nodes = device_nodes(identity.minor);
  describe(gpu, identity);
  if (mig_enabled_) {
    identity.partition_mode = "mig";
    identity.partitions = nvml::read_mig_devices(library_, gpu, identity, host_root_);
  }
  trace_links(gpu, identity);
  return identity;
}

// These calls are slow and the wiring does not change, so each link is asked about once, when it is up.
void NvidiaDevice::trace_links(nvml::GpuCalls& gpu, Identity& identity) {
  for (const auto& link : last_.links) {
    if (!link.up || far_ends_.contains(link.index)) continue;
    const auto index = static_cast<unsigned>(link.index);
    FarEnd end{.is_switch = gpu.get(api_.DeviceGetNvLinkRemoteDeviceType, index) == nvml::kLinkToSwitch};
    nvml::PciInfo info{};
    if (!end.is_switch && nvml::means_trouble(gpu.call(api_.DeviceGetNvLinkRemotePciInfo_v2, index, &info)))
      continue;
    end.pci = PciAddress::parse(info.busId.data());
    far_ends_[link.index] = end;
  }
  std::map<PciAddress, int> counts;
  for (const auto& [index, end] : far_ends_) {
    if (end.is_switch) ++identity.switch_links;
    if (end.pci) ++counts[*end.pci];
  }
  for (const auto& [pci, links] : counts) identity.linked.push_back({.pci = pci, .links = links});
}

std::optional<Event> NvidiaDevice::wait(Instant deadline) {
  while (events_ != nullptr && Clock::now() < deadline) {
    nvml::EventData data{};
    const auto status =
        api_.EventSetWait_v2(events_, &data, static_cast<unsigned>(time_until(deadline).count()));
    if (status == nvml::kErrorTimeout) continue;  // It may come early.
    if (status != kSuccess) {
      unsubscribe();
      // Or a wait that always fails would have us sampling without a pause.
      next_subscription_ = Clock::now() + std::chrono::seconds(10);
    }
    // Any other event, or an error, needs no more than the sample that follows at once.
    if (status != kSuccess || data.eventType != nvml::kEventXid) return std::nullopt;
    return Event{.kind = EventKind::kXid, .pci = pci_, .code = static_cast<int>(data.eventData)};
  }
  return Device::wait(deadline);
}

Directory NvidiaDevice::sysfs() const { return Directory(PciBus(host_root_).device(pci_)); }

Unread NvidiaDevice::unread(nvml::Status status, bool lost) {
  unsubscribe();
  next_subscription_ = {};
  handle_ = nullptr;
  if (!lost && off_the_bus(sysfs()))
    return {.pci = pci_, .reason = "it has fallen off the PCI bus", .lost = true};
  return {.pci = pci_,
          .reason = "the driver says: " + library_.describe(status),
          .lost = lost,
          .reset_will_do = status == nvml::kErrorResetRequired};
}

std::vector<HostFile> NvidiaDevice::device_nodes(std::optional<int> minor) const {
  std::vector<std::string> paths = {"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools",
                                    "/dev/nvidia-modeset"};
  if (minor) paths.push_back(fmt::format("/dev/nvidia{}", *minor));
  return nvml::existing_nodes(library_, paths, host_root_);
}

void NvidiaDevice::subscribe() {
  const auto supported = nvml::GpuCalls(handle_).get<nvml::Wide>(api_.DeviceGetSupportedEventTypes);
  const auto wanted =
      supported.value_or(0) & (nvml::kEventXid | nvml::kEventDoubleBitEcc | nvml::kEventRecoveryAction);
  nvml::EventSet events = nullptr;
  if (wanted == 0 || api_.EventSetCreate(&events) != kSuccess) return;
  events_ = events;
  if (api_.DeviceRegisterEvents(handle_, wanted, events_) != kSuccess) unsubscribe();
}

void NvidiaDevice::unsubscribe() {
  if (events_ != nullptr) api_.EventSetFree(std::exchange(events_, nullptr));
}

}  // namespace gputend

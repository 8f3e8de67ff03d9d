#include "sources/nvidia/nvidia_device.h"

#include "sources/nvidia/nvml_readings.h"
#include "sources/pci_bus.h"

namespace gputend {
namespace {

using nvml::kSuccess;

std::optional<std::uint64_t> memory_total(const nvml::Api& api, nvml::GpuCalls& gpu) {
  const auto memory = gpu.get<nvml::Memory>(api.DeviceGetMemoryInfo);
  return memory ? std::optional<std::uint64_t>(memory->total) : std::nullopt;
}

std::vector<Partition> mig_devices(const nvml::Api& api, nvml::GpuCalls& gpu) {
  std::vector<Partition> partitions;
  const auto slots = gpu.get(api.DeviceGetMaxMigDeviceCount).value_or(0);
  for (unsigned slot = 0; slot < slots; ++slot) {
    const auto handle = gpu.get<nvml::Handle>(api.DeviceGetMigDeviceHandleByIndex, slot);
    if (!handle) continue;  // Gaps are normal.
    nvml::GpuCalls mig(*handle);
    partitions.push_back({.id = mig.text(api.DeviceGetUUID), .memory_bytes = memory_total(api, mig)});
  }
  return partitions;
}

}  // namespace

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
  if (thorough) {
    nvml::read_costly(api_, gpu, last_);
    read_aer_counters(sysfs(), last_.readings);
  }
  if (gpu.lost() != kSuccess) return unread(gpu.lost(), /*lost=*/true);
  return last_;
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
      .memory_total_bytes = memory_total(api_, gpu),
  };
  if (const auto info = gpu.get<nvml::PciInfo>(api_.DeviceGetPciInfo_v3)) {
    identity.pci_device_id = info->pciDeviceId >> 16U;
  }
  identity.device_nodes = device_nodes(identity.minor);
  if (last_.readings[Reading::kMigEnabled] == 1) identity.partitions = mig_devices(api_, gpu);
  return identity;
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
  std::vector<HostFile> nodes;
  for (const auto& path : paths) {
    // A driver container keeps the nodes under its own root.
    for (const auto& root : {host_root_, library_.driver_root}) {
      if (!present(under(root, path))) continue;
      nodes.push_back({.path = path, .host_path = nvml::host_path(under(root, path), host_root_)});
      break;
    }
  }
  return nodes;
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

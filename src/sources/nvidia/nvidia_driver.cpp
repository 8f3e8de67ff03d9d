#include "sources/nvidia/nvidia_driver.h"

#include <cerrno>

#include "sources/nvidia/library.h"
#include "sources/nvidia/nvidia_device.h"
#include "sources/pci_bus.h"

namespace gputend {
namespace {

class NvidiaDriver final : public Driver {
 public:
  NvidiaDriver(Path host_root, std::vector<Path> driver_roots)
      : host_root_(std::move(host_root)), driver_roots_(std::move(driver_roots)), bus_(host_root_) {}

  std::variant<Listed, Unavailable> list() override {
    auto gpus = addresses();
    if (gpus) return Listed{.driver = info_, .gpus = std::move(*gpus)};
    return Unavailable{.reason = gpus.error().message,
                       .hardware_present = bus_.has_gpu(Vendor::kNvidia),
                       .needs_new_process = gpus.error().code != ENOENT};
  }

  std::unique_ptr<Device> open(PciAddress pci) override {
    return std::make_unique<NvidiaDevice>(library_.value(), host_root_, pci);
  }

 private:
  Result<> load() {
    auto library = nvml::load(driver_roots_);
    GPUTEND_TRY(library);
    library_ = std::move(*library);
    std::array<char, nvml::kTextSize + 1> version{};
    if (library_->api.SystemGetDriverVersion(version.data(), nvml::kTextSize) == nvml::kSuccess) {
      info_.version = version.data();
    }
    info_.user_space = nvml::user_space_files(*library_, info_.version, host_root_);
    return {};
  }

  Result<std::vector<PciAddress>> addresses() {
    if (!library_) GPUTEND_TRY(load());
    const auto& api = library_->api;
    unsigned count = 0;
    if (const auto status = api.DeviceGetCount_v2(&count); status != nvml::kSuccess) {
      return fail("cannot count NVIDIA GPUs: {}", library_->describe(status));
    }
    if (count == 0) return fail("the NVIDIA driver lists no GPU");

    // NVML gives an address only for a GPU that answers. The kernel names the lost and the hung ones too, but
    // its list is ours only if the counts agree: a container may have been given some of the GPUs.
    info_.warning.clear();
    if (auto bound = bus_.bound_to("nvidia"); bound.size() == count) return bound;

    std::vector<PciAddress> gpus;
    for (unsigned index = 0; index < count; ++index) {
      nvml::Handle handle = nullptr;
      nvml::PciInfo info{};
      auto status = api.DeviceGetHandleByIndex_v2(index, &handle);
      if (status == nvml::kSuccess) status = api.DeviceGetPciInfo_v3(handle, &info);
      if (const auto pci = PciAddress::parse(info.busId.data()); status == nvml::kSuccess && pci) {
        gpus.push_back(*pci);
      } else {
        info_.warning = fmt::format("cannot open the driver's GPU {}: {}", index, library_->describe(status));
      }
    }
    return gpus;
  }

  Path host_root_;
  std::vector<Path> driver_roots_;
  PciBus bus_;
  std::optional<nvml::Library> library_;  // constant once a device has been opened
  DriverInfo info_;
};

}  // namespace

std::unique_ptr<Driver> nvidia_driver(const Path& host_root, const std::vector<Path>& driver_roots) {
  return std::make_unique<NvidiaDriver>(host_root, driver_roots);
}

}  // namespace gputend

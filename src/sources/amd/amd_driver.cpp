#include "sources/amd/amd_driver.h"

#include <cerrno>
#include <mutex>

#include "base/text.h"
#include "sources/amd/discovery.h"
#include "sources/amd/gpu_metrics.h"
#include "sources/amd/hwmon.h"
#include "sources/amd/processes.h"
#include "sources/amd/ras.h"
#include "sources/pci_bus.h"

namespace gputend {
namespace {

using enum Reading;

class AmdDriver final : public Driver {
 public:
  explicit AmdDriver(Path host_root) : host_root_(std::move(host_root)) {}

  std::variant<Listed, Unavailable> list() override {
    auto found = amd::discover(host_root_);
    Listed listed;
    listed.driver.version = printable(Directory(host_root_ / "sys/module/amdgpu").text("version"));
    if (found.denied) {
      listed.driver.warning =
          "no permission to read the KFD topology: the device cgroup must allow reading and writing /dev/dri";
    }
    if (found.gpus.empty()) {
      const auto waiting = bus_.waiting_for(Vendor::kAmd);
      return Unavailable{.reason = found.denied ? listed.driver.warning : "the amdgpu driver has no device",
                         .hardware_present = found.denied || !waiting.empty(),
                         .released = bus_.released(Vendor::kAmd),
                         .waiting = waiting};
    }
    std::vector<Path> nodes;
    for (const auto& [pci, location] : found.gpus) {
      for (const auto& node : location.nodes) nodes.push_back(node.directory);
    }
    // Twice after a change, since the driver adds a node before its links.
    traces_ = std::exchange(traced_nodes_, nodes) == nodes ? std::min(traces_ + 1, 3) : 1;
    if (traces_ < 3) amd::trace_links(found);
    const std::scoped_lock lock(mutex_);
    for (auto& [pci, location] : found.gpus) {
      listed.gpus.push_back(pci);
      if (location.linked.empty()) location.linked = locations_[pci].linked;
      locations_[pci] = std::move(location);
    }
    listed.unclaimed = bus_.unclaimed_twins(listed.gpus, "");
    listed.released = bus_.released(Vendor::kAmd);
    return listed;
  }

  std::unique_ptr<Device> open(PciAddress pci) override;

  const Path& host_root() const { return host_root_; }

  // Where the GPU was when last listed.
  amd::Location locate(PciAddress pci) const {
    const std::scoped_lock lock(mutex_);
    return locations_.at(pci);
  }

 private:
  Path host_root_;
  PciBus bus_{host_root_};
  std::vector<Path> traced_nodes_;
  int traces_ = 0;
  mutable std::mutex mutex_;
  std::map<PciAddress, amd::Location> locations_;
};

// "16.0 GT/s PCIe"
std::optional<double> link_generation(const Directory& device, const std::string& file) {
  const auto speed = device.text(file);
  return amd::pcie_generation(parse_real(speed.substr(0, speed.find(' '))));
}

class AmdDevice final : public Device {
 public:
  AmdDevice(const AmdDriver& driver, PciAddress pci) : driver_(driver), pci_(pci) {}

  std::variant<Sample, Unread> sample(bool thorough) override {
    if (thorough) location_ = driver_.locate(pci_);
    if (location_.device.empty()) return Sample{};  // Only KFD knows it, and KFD has no readings.
    if (thorough || !had_table_) device_ = Directory(location_.device);
    const auto& device = device_;
    if (!device)
      return Unread{.pci = pci_, .reason = "the driver does not list it", .lost = true, .unbound = true};
    // Any read but these two would wake it.
    if (thorough) may_suspend_ = device.text("power/control") != "on";
    if (may_suspend_ && device.text("power/runtime_status") == "suspended") {
      costly_.reset();
      return Sample{};
    }

    const auto table = device.attribute("gpu_metrics");
    // Perhaps the directory that we hold is gone.
    if (std::exchange(had_table_, table.has_value()) && !table) return sample(thorough);
    if (!table && (table.error().code == EPERM || table.error().code == EBUSY)) {
      return Unread{.pci = pci_, .reason = "the driver is resetting it"};
    }
    auto sample = (table ? amd::decode_gpu_metrics(*table) : std::nullopt).value_or(Sample{});
    if (thorough || !costly_) read_costly(device);
    auto& readings = sample.readings;
    sensors_.fill(device, readings);
    readings.set(kEdgeTemperature, readings[kTemperature]);
    if (!readings[kTemperature]) readings.set(kTemperature, readings[kHotspotTemperature]);
    // A GPU that has left the bus keeps its directory, and its firmware stops answering.
    if ((!table || !readings[kTemperature]) && off_the_bus(device)) {
      return Unread{.pci = pci_, .reason = "it has fallen off the PCI bus", .lost = true};
    }
    // A GPU may lack the table, but one that has it and gives neither it nor a temperature is not answering.
    const bool refused = !table && table.error().code != ENOENT && table.error().code != EINVAL &&
                         table.error().code != EOPNOTSUPP;
    if (refused && !readings[kTemperature]) return Unread{.pci = pci_, .reason = table.error().message};
    ras_.read_counters(device, sample);
    readings.fill_from(*costly_);
    sample.processes = processes_.read(location_.nodes);
    if (const auto used = readings[kMemoryUsed]; used && memory_total_)
      readings.set(kMemoryFree, *memory_total_ - *used);
    return sample;
  }

  Identity identify() override { return amd::identify(driver_.host_root(), pci_, location_); }

 private:
  void read_costly(const Directory& device) {
    sensors_ = amd::SensorFiles(location_.device);
    ras_ = amd::RasFiles(location_.device);
    memory_total_ = device.number("mem_info_vram_total");
    auto& readings = costly_.emplace();
    sensors_.read_limits(device, readings);
    readings.set(kPcieGeneration, link_generation(device, "current_link_speed"));
    readings.set(kPcieMaxGeneration, link_generation(device, "max_link_speed"));
    read_aer_counters(device, readings);
    amd::read_ras_history(device, readings);
  }

  const AmdDriver& driver_;
  PciAddress pci_;
  amd::Location location_;
  Directory device_;
  bool had_table_ = false;
  bool may_suspend_ = true;
  amd::SensorFiles sensors_;
  amd::RasFiles ras_;
  amd::ProcessList processes_{driver_.host_root()};
  std::optional<Readings> costly_;
  std::optional<double> memory_total_;
};

std::unique_ptr<Device> AmdDriver::open(PciAddress pci) { return std::make_unique<AmdDevice>(*this, pci); }

}  // namespace

std::unique_ptr<Driver> amd_driver(const Path& host_root) { return std::make_unique<AmdDriver>(host_root); }

}  // namespace gputend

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
    // Trace the links twice after a change, since the driver adds a node before its links.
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

  std::variant<Sample, Unread> sample(Depth depth) override {
    const bool thorough = depth != Depth::kQuick;
    if (thorough) location_ = driver_.locate(pci_);
    if (location_.device.empty()) return processes_alone();  // Only KFD knows it, and KFD has no readings.
    if (thorough || !had_table_) device_ = Directory(location_.device);
    if (!device_)
      return Unread{.pci = pci_, .reason = "the driver does not list it", .lost = true, .unbound = true};
    // Reading the files below power/ does not wake the GPU, as any other read would.
    if (thorough) may_suspend_ = device_.text("power/control") != "on";
    if (may_suspend_ && device_.text("power/runtime_status") == "suspended") {
      costly_.reset();
      idle_.reset();
      return processes_alone();
    }
    auto processes = processes_.read(location_.nodes);
    const bool unused = may_suspend_ && processes && processes->empty();
    // The driver reports the used memory without waking the GPU. A change shows work that KFD does not know
    // of.
    if (unused && idle_ && Clock::now() < idle_->until &&
        device_.number("mem_info_vram_used") == idle_->sample.readings[kMemoryUsed]) {
      left_alone_ = true;
      idle_->sample.opened_by = processes_.opened_by();
      return idle_->sample;
    }
    idle_.reset();
    auto outcome = read(std::exchange(left_alone_, false) || thorough);
    if (auto* const sample = std::get_if<Sample>(&outcome)) {
      sample->processes = std::move(processes);
      sample->opened_by = processes_.opened_by();
      if (unused && sample->readings[kUtilization] == 0) let_sleep(*sample);
    }
    return outcome;
  }

  Identity identify() override {
    if (!left_alone_) identity_ = amd::identify(driver_.host_root(), pci_, location_);
    return identity_;
  }

 private:
  // The last sample of a GPU that is being left alone.
  struct Idle {
    Sample sample;
    Instant until;
  };

  // Each read restarts the timer after which an idle GPU is suspended, so the next one must come later than
  // that.
  void let_sleep(const Sample& sample) {
    constexpr double kLongestDelayMs = 30'000;
    const auto delay = device_.number("power/autosuspend_delay_ms");
    if (delay > 0 && delay <= kLongestDelayMs)
      idle_ = Idle{.sample = sample, .until = Clock::now() + 2 * Duration(std::lround(*delay))};
  }

  std::variant<Sample, Unread> read(bool thorough) {
    const auto& device = device_;
    auto table = device.attribute("gpu_metrics");
    if (had_table_ && !table) {  // Perhaps the directory that we hold is gone.
      had_table_ = false;
      device_ = Directory(location_.device);
      if (!device)
        return Unread{.pci = pci_, .reason = "the driver does not list it", .lost = true, .unbound = true};
      table = device.attribute("gpu_metrics");
    }
    had_table_ = table.has_value();
    if (!table && (table.error().code == EPERM || table.error().code == EBUSY)) {
      return Unread{.pci = pci_, .reason = "the driver is resetting it"};
    }
    auto sample = decode(table.value_or(""));
    // The driver keeps this file in memory, and it changes with each fatal error and each use of poisoned
    // memory.
    auto events = device.text("ras/event_state");
    if (std::exchange(ras_events_, events) != events || thorough || !costly_) read_costly(device);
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
    readings.fill_from(costly_->readings);
    sample.ecc_blocks = costly_->ecc_blocks;
    if (const auto used = readings[kMemoryUsed]; used && memory_total_ > 0)
      readings.set(kMemoryFree, *memory_total_ - *used);
    return sample;
  }

  Sample decode(std::string_view table) {
    std::vector<int> dies;
    dies.reserve(location_.nodes.size());
    for (const auto& node : location_.nodes) dies.push_back(node.dies);
    auto [sample, residency] = amd::decode_gpu_metrics(table, dies).value_or(amd::GpuMetrics{});
    // The driver may return the same table twice.
    if (residency.ticks != residency_.ticks)
      throttling_ = amd::throttling_between(std::exchange(residency_, residency), residency);
    if (residency.ticks) sample.throttling = throttling_;
    return sample;
  }

  void read_costly(const Directory& device) {
    sensors_ = amd::SensorFiles(location_.device);
    memory_total_ = device.number("mem_info_vram_total");
    auto& sample = costly_.emplace();
    sensors_.read_limits(device, sample.readings);
    read_pcie_link(device, sample.readings);
    amd::RasFiles(location_.device).read_counters(device, sample);
    amd::read_ras_history(device, ras_events_, sample.readings);
  }

  Sample processes_alone() {
    Sample sample;
    sample.processes = processes_.read(location_.nodes);
    sample.opened_by = processes_.opened_by();
    return sample;
  }

  void read_pcie_link(const Directory& device, Readings& readings) const {
    const auto path = amd::outermost_function(location_.device);
    const Directory outer(path);
    readings.set(kPcieGeneration, link_generation(outer, "current_link_speed"));
    readings.set(kPcieMaxGeneration, link_generation(outer, "max_link_speed"));
    readings.set(kPcieWidth, link_width(outer, "current_link_width"));
    readings.set(kPcieMaxWidth, link_width(outer, "max_link_width"));
    if (!in_virtual_machine(driver_.host_root())) readings.set(kPcieSlotWidth, slot_width(path));
    read_aer_counters(device, readings);
    if (std::error_code gone; std::filesystem::equivalent(path, location_.device, gone)) return;
    Readings of_link;
    read_aer_counters(outer, of_link);
    for (const auto counter : {kAerCorrectable, kAerNonfatal, kAerFatal}) {
      if (of_link[counter]) readings.set(counter, sum(of_link[counter], readings[counter].value_or(0)));
    }
  }

  const AmdDriver& driver_;
  PciAddress pci_;
  amd::Location location_;
  Identity identity_;
  Directory device_;
  bool had_table_ = false;
  bool may_suspend_ = true;
  std::optional<Idle> idle_;
  bool left_alone_ = false;  // in the last sample
  amd::SensorFiles sensors_;
  amd::ProcessList processes_{driver_.host_root()};
  std::string ras_events_;
  std::optional<Sample> costly_;
  std::optional<double> memory_total_;
  amd::Residency residency_;
  Throttling throttling_;
};

std::unique_ptr<Device> AmdDriver::open(PciAddress pci) { return std::make_unique<AmdDevice>(*this, pci); }

}  // namespace

std::unique_ptr<Driver> amd_driver(const Path& host_root) { return std::make_unique<AmdDriver>(host_root); }

}  // namespace gputend

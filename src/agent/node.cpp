#include "agent/node.h"

#include <algorithm>

#include "agent/roster.h"

namespace gputend {
namespace {

// Indices follow PCI order across vendors, so a new node waits this long to hear from all of them.
constexpr auto kPatienceForNumbering = std::chrono::seconds(10);

std::shared_ptr<const Sample> as_drilled(std::shared_ptr<const Sample> sample, const Drill& drill) {
  if (drill.lost || drill.hang) return nullptr;
  if (!sample || !drill.temperature) return sample;
  auto drilled = std::make_shared<Sample>(*sample);
  drilled->readings.set(Reading::kTemperature, drill.temperature);
  return drilled;
}

}  // namespace

Node::Node(NodeSettings settings, const std::vector<Vendor>& vendors, NodeRecord remembered, Instant start)
    : settings_(std::move(settings)), record_(std::move(remembered)), start_(start), last_judged_(start) {
  const Timing timing{.interval = settings_.interval, .hang_timeout = settings_.policy.hang_timeout};
  for (const auto vendor : vendors) drivers_.emplace(vendor, DriverWatch(timing, start));
  if (record_.boot_id != settings_.boot_id) {
    record_.boot_id = settings_.boot_id;
    record_.driver_faults.clear();
    for (auto& [id, health] : record_.health) note_reboot(health);
  }
}

void Node::apply(Vendor vendor, const Report& report, Instant now) {
  drivers_.at(vendor).note(report, now);
  if (const auto* listed = std::get_if<Listed>(&report)) {
    roster::enrol(record_, vendor, listed->gpus);
  } else if (const auto* identity = std::get_if<Identity>(&report)) {
    if (!record_.slots.contains(identity->pci)) roster::enrol(record_, vendor, {identity->pci});
    roster::identify(record_, *identity);
  } else if (const auto* event = std::get_if<Event>(&report)) {
    ++xid_counts_[event->pci][event->code];
  }
}

Snapshot Node::judge(Now now) {
  const auto gap = std::chrono::floor<Duration>(now.steady - std::exchange(last_judged_, now.steady));
  const auto pause = gap - 2 * settings_.interval;
  if (pause > std::chrono::seconds(1)) {
    for (auto& [vendor, driver] : drivers_) driver.excuse(pause);
  }
  const bool all_heard =
      std::ranges::all_of(drivers_, [](const auto& entry) { return entry.second.heard(); });
  if (all_heard || now.steady - start_ >= kPatienceForNumbering) roster::number(record_);

  Snapshot snapshot{.origin = settings_.origin, .taken = now.steady};
  for (const auto& [vendor, driver] : drivers_) snapshot.drivers.push_back(judge_driver(vendor, driver, now));
  for (const auto& [pci, slot] : record_.slots) {
    if (auto gpu = judge_gpu(slot, now)) snapshot.gpus.push_back(std::move(*gpu));
  }
  std::ranges::sort(snapshot.gpus, {}, &GpuState::index);

  // Until every slot has answered, a card that left one may yet turn up in another.
  const auto confirmed = [](const auto& entry) { return entry.second.confirmed; };
  if (record_.health.size() > record_.slots.size() && std::ranges::all_of(record_.slots, confirmed)) {
    roster::forget_departed(record_);
  }
  return snapshot;
}

DriverState Node::judge_driver(Vendor vendor, const DriverWatch& driver, Now now) {
  bool remembered = false;
  bool worked = false;
  for (const auto& [pci, slot] : record_.slots) {
    remembered = remembered || slot.identity.vendor == vendor;
    worked = worked || (slot.identity.vendor == vendor && slot.boot_id == record_.boot_id);
  }
  auto& faults = record_.driver_faults;
  if (const auto trouble = driver.trouble(worked, now.steady)) {
    const auto since = faults.contains(vendor) ? faults[vendor].since : now.wall;
    faults[vendor] = make_fault(trouble->rule, trouble->detail, since);
  } else if (driver.answering(now.steady) || (!worked && driver.heard())) {
    faults.erase(vendor);
  }
  return {
      .vendor = vendor,
      .info = driver.info(),
      .unavailable_because = driver.why_unavailable(),
      .expected = remembered || driver.hardware_present() || (!driver.heard() && driver.settled(now.steady)),
      .fault = faults.contains(vendor) ? std::optional(faults[vendor]) : std::nullopt,
      .settled = driver.settled(now.steady) && numbered(),
      .crashes = driver.crashes()};
}

std::optional<GpuState> Node::judge_gpu(const Slot& slot, Now now) {
  const auto& [pci, vendor] = std::pair(slot.identity.pci, slot.identity.vendor);
  if (slot.index == roster::kUnnumbered || !drivers_.contains(vendor)) return std::nullopt;
  const auto& driver = drivers_.at(vendor);
  const bool seen = slot.boot_id == record_.boot_id;
  const auto observation = driver.observe(pci, seen, now.steady);
  auto& health = record_.health[slot.identity.id()];
  // A GPU of an earlier boot is neither well nor ill until the driver has had its say.
  if (!seen && observation.contact == Contact::kUnknown && health.faults.empty()) return std::nullopt;
  gputend::judge(health, observation, settings_.policy, now.wall);

  GpuState gpu{.index = slot.index,
               .identity = slot.identity,
               .sample = as_drilled(driver.fresh_sample(pci, now.steady), health.drill),
               .health = verdict(health.faults, settings_.policy),
               .faults = health.faults,
               .answered = driver.has_answered(pci),
               .drill = health.drill.active(),
               .xid_counts = xid_counts_[pci]};
  if (!gpu.sample)
    gpu.unread_because = health.drill.lost || health.drill.hang ? "a drill" : driver.why_unread(pci);
  if (const auto fault = record_.driver_faults.find(vendor); fault != record_.driver_faults.end()) {
    gpu.health = std::max(gpu.health, verdict({&fault->second, 1}, settings_.policy));
  }
  return gpu;
}

Result<int> Node::inject(std::string_view gpu, const Drill& drill) {
  const auto pci = roster::find(record_, gpu);
  GPUTEND_TRY(pci);
  const auto& slot = record_.slots.at(*pci);
  auto& current = record_.health[slot.identity.id()].drill;
  for (const auto& [block, errors] : drill.ecc) current.ecc[block] = errors;
  std::erase_if(current.ecc, [](const auto& entry) { return entry.second == 0; });
  if (drill.xid) current.xid = drill.xid;
  if (drill.temperature) current.temperature = drill.temperature;
  current.lost = current.lost || drill.lost;
  current.hang = current.hang || drill.hang;
  return slot.index;
}

Result<int> Node::clear(std::string_view gpu) {
  const auto pci = roster::find(record_, gpu);
  GPUTEND_TRY(pci);
  const auto slot = record_.slots.at(*pci);
  const auto vendor = slot.identity.vendor;
  if (drivers_.contains(vendor) && drivers_.at(vendor).heard() && !drivers_.at(vendor).lists(*pci)) {
    // The operator has taken the card out.
    record_.slots.erase(*pci);
    record_.health.erase(slot.identity.id());
  } else {
    gputend::clear(record_.health[slot.identity.id()]);
  }
  return slot.index;
}

bool Node::numbered() const {
  return std::ranges::none_of(record_.slots,
                              [](const auto& entry) { return entry.second.index == roster::kUnnumbered; });
}

}  // namespace gputend

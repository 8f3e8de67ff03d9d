#include "agent/roster.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "health/rules.h"

namespace gputend::roster {

void enrol(NodeRecord& record, Vendor vendor, const std::vector<PciAddress>& listed) {
  std::set<PciAddress> added;
  for (const auto pci : listed) {
    const auto known = record.slots.find(pci);
    if (known == record.slots.end()) {
      added.insert(pci);
    } else {
      if (known->second.identity.vendor != vendor) known->second.identity = {.vendor = vendor, .pci = pci};
      known->second.boot_id = record.boot_id;
    }
  }
  for (const auto pci : added) {
    Slot slot{.index = kUnnumbered, .identity = {.vendor = vendor, .pci = pci}, .boot_id = record.boot_id};
    const auto vacated = std::ranges::find_if(record.slots, [&](const auto& entry) {
      return entry.second.identity.vendor == vendor && entry.second.boot_id != record.boot_id;
    });
    if (vacated != record.slots.end()) {
      slot.index = vacated->second.index;
      record.slots.erase(vacated);
    }
    record.slots[pci] = slot;
  }
}

void expect(NodeRecord& record, Vendor vendor, const std::vector<PciAddress>& unclaimed) {
  for (const auto pci : unclaimed)
    record.slots.try_emplace(
        pci, Slot{.index = kUnnumbered, .identity = {.vendor = vendor, .pci = pci}, .boot_id = "never"});
}

void identify(NodeRecord& record, Identity identity) {
  auto& known = record.slots.at(identity.pci).identity;
  // One failed read must not turn a card into a stranger with a clean record.
  if (identity.uuid.empty()) identity.uuid = known.uuid;
  // Nor move it to another pool.
  if (identity.uuid == known.uuid) {
    if (identity.model.empty()) identity.model = known.model;
    if (!identity.numa) identity.numa = known.numa;
    if (!identity.memory_total_bytes) identity.memory_total_bytes = known.memory_total_bytes;
  }

  const auto other = std::ranges::find_if(record.slots, [&](const auto& entry) {
    return entry.first != identity.pci && !identity.uuid.empty() &&
           entry.second.identity.uuid == identity.uuid;
  });
  if (other != record.slots.end()) {
    const auto& rival = other->second.identity;
    if (other->second.confirmed || (known.uuid.empty() && !known.model.empty())) {
      identity.uuid.clear();  // Virtual functions of one chip share its serial number.
    } else {
      other->second.identity = {.vendor = rival.vendor, .pci = rival.pci};  // The card has moved here.
    }
  }
  // What was found while only its address was known is the card's.
  if (!identity.uuid.empty()) {
    if (auto early = record.health.extract(identity.pci.str())) {
      auto& health = record.health[identity.uuid];
      if (early.mapped().drill.active()) health.drill = early.mapped().drill;
      for (const auto& fault : early.mapped().faults) {
        if (!has_fault(health.faults, fault)) health.faults.push_back(fault);
      }
    }
  }
  known = std::move(identity);
  record.slots.at(known.pci).confirmed = true;
}

void number(NodeRecord& record, std::set<PciAddress> waiting) {
  std::set<int> taken;
  for (const auto& [pci, slot] : record.slots) {
    taken.insert(slot.index);
    waiting.erase(pci);
    if (slot.index == kUnnumbered) waiting.insert(pci);
  }
  int index = 0;
  for (const auto pci : waiting) {
    while (!taken.insert(index).second) ++index;
    if (const auto slot = record.slots.find(pci); slot != record.slots.end()) slot->second.index = index;
  }
}

void forget_departed(NodeRecord& record) {
  std::set<std::string> seated;
  for (const auto& [pci, slot] : record.slots) seated.insert(slot.identity.id());
  std::erase_if(record.health, [&](const auto& entry) {
    const auto& [id, health] = entry;
    // A card may come back, from a virtual machine or a drawer, and only an operator ends these.
    const bool lasting =
        has_rule(health.faults, Rule::kCordoned) || has_rule(health.faults, Rule::kRelapsing);
    const bool worth_keeping = PciAddress::parse(id) ? !health.faults.empty() : lasting;
    return !seated.contains(id) && !worth_keeping;
  });
}

void forget_undeclared(NodeRecord& record, const Report& report) {
  const auto* const listed = std::get_if<Listed>(&report);
  if (listed == nullptr && !std::holds_alternative<Unavailable>(report)) return;
  std::erase_if(record.slots, [&](const auto& entry) {
    return entry.second.identity.vendor == Vendor::kOther &&
           (listed == nullptr || std::ranges::count(listed->gpus, entry.first) == 0);
  });
}

Result<PciAddress> find(const NodeRecord& record, std::string_view gpu) {
  for (const auto& [pci, slot] : record.slots) {
    if (slot.index != kUnnumbered && slot.identity.is_called(gpu, slot.index)) return pci;
  }
  return fail("no GPU has the index, UUID or PCI address \"{}\"", gpu);
}

}  // namespace gputend::roster

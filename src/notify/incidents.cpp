#include "notify/incidents.h"

#include <algorithm>

#include "health/rules.h"

namespace gputend::notify {
namespace {

// Notes in `ended` when each of the incident's faults has gone, and returns whether any is left.
bool follow_parts(Incident& incident, const std::set<std::string>& present, const Snapshot& snapshot,
                  Instant now, std::map<std::string, Instant>& ended) {
  const bool awaits_gpus = std::ranges::any_of(
      snapshot.drivers, [](const DriverState& driver) { return !driver.awaited.empty(); });
  bool lasts = false;
  for (auto& part : incident.faults) {
    // After a reboot, a card that is still missing has no fault until its driver has had time to list it.
    if (present.contains(part.key) ||
        (awaits_gpus && part.gpu && snapshot.gpu({ComponentKind::kGpu, part.component_key}) == nullptr)) {
      lasts = true;
      part.over = false;
      ended.erase(part.key);
    } else if (!part.over) {
      ended.try_emplace(part.key, now);
    }
  }
  return lasts;
}

}  // namespace

Health Incident::severity() const {
  return faults.empty() ? Health::kHealthy : std::ranges::max(faults, {}, &Part::severity).severity;
}

std::vector<IncidentChange> IncidentTracker::observe(const Snapshot& snapshot, Now now) {
  // A new agent shows a stored fault only once its GPU has had the chance to answer.
  if (!snapshot.settled() && !revision_) return {};
  mark_parts_over(now.steady);
  for (const auto& change : *snapshot.fault_changes) {
    // These may have come and gone while a message was being sent.
    if (revision_ && change.revision > *revision_ && !change.ended)
      add(change.component, change.description, change.fault, snapshot);
  }
  revision_ = snapshot.revision;
  std::set<std::string> present;
  for (const auto* component : snapshot.components()) {
    for (const auto& fault : component->faults) {
      add(component->id, component->description, fault, snapshot);
      if (fault.severity >= least_) present.insert(fault.key(component->id.key));
    }
  }

  std::vector<IncidentChange> changes;
  for (auto entry = open_.begin(); entry != open_.end();) {
    auto& incident = *entry;
    const bool lasts = follow_parts(incident, present, snapshot, now.steady, ended_);
    const bool has_news = !incident.announced || !lasts;
    const bool due =
        has_news && now.steady >= due_.try_emplace(incident.id, now.steady + kGatherTime).first->second;
    if (due || !has_news) due_.erase(incident.id);
    if (due && !std::exchange(incident.announced, true))
      changes.push_back({incident, false, incident.faults.front().since});
    if (due && !lasts) changes.push_back({incident, true, now.wall});
    entry = due && !lasts ? open_.erase(entry) : entry + 1;
  }
  return changes;
}

void IncidentTracker::mark_parts_over(Instant now) {
  const auto is_over = [&](const auto& entry) { return now - entry.second >= kGatherTime; };
  for (auto& incident : open_) {
    for (auto& part : incident.faults) {
      if (const auto entry = ended_.find(part.key); entry != ended_.end() && is_over(*entry))
        part.over = true;
    }
  }
  std::erase_if(ended_, is_over);
}

void IncidentTracker::add(const ComponentId& component, const std::string& description, const Fault& fault,
                          const Snapshot& snapshot) {
  if (fault.severity < least_ || is_of(fault, Rule::kCordoned) || is_of(fault, Rule::kDetached)) return;
  const auto* const gpu = snapshot.gpu(component);
  const Incident::Part part{.key = fault.key(component.key),
                            .component_key = component.key,
                            .component = description,
                            .gpu = gpu != nullptr ? std::optional(gpu->index) : std::nullopt,
                            .rule = fault.rule,
                            .subject = fault.subject,
                            .severity = fault.severity,
                            .detail = fault.steady_detail(),
                            .advice = advice(fault, gpu != nullptr ? std::to_string(gpu->index) : ""),
                            .since = fault.since,
                            .held_by = fault.held_by};
  for (auto& incident : open_) {
    const auto known = std::ranges::find(incident.faults, part.key, &Incident::Part::key);
    if (known == incident.faults.end() || (incident.announced && known->severity < part.severity)) continue;
    // Its holders may have been named meanwhile.
    if (!incident.announced) *known = part;
    return;
  }

  // A fault joins an incident in silence only if that has said as much of the same component, and the
  // component has not recovered since.
  auto incident = std::ranges::find_if(open_, [&](const Incident& other) {
    const auto covers = [&](const Incident::Part& told) {
      return told.component_key == part.component_key && told.severity >= part.severity && !told.over;
    };
    if (is_of(fault, Rule::kUnderRepair)) return std::ranges::any_of(other.faults, covers);
    return other.injected == fault.injected &&
           (!other.announced || std::ranges::any_of(other.faults, covers));
  });
  if (incident == open_.end()) {
    // A repair makes an incident last until the GPU is back, and is no incident itself.
    if (is_of(fault, Rule::kUnderRepair)) return;
    const auto seed = fmt::format("{} {} {}", snapshot.node, part.key, name_of(part.severity));
    incident =
        open_.insert(incident, {.id = fmt::format("{:016x}", stable_hash(seed)), .injected = fault.injected});
  }
  // A fault that comes and goes beside a lasting one is listed once.
  std::erase_if(incident->faults, [&](const Incident::Part& old) {
    return std::tie(old.component_key, old.rule, old.subject) ==
           std::tie(part.component_key, part.rule, part.subject);
  });
  incident->faults.push_back(part);
}

}  // namespace gputend::notify

#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/snapshot.h"

namespace gputend::notify {

// Faults that began together, and those that their components got later. It lasts as long as any of them.
struct Incident {
  struct Part {
    std::string key;  // see Fault::key()
    std::string component_key;
    std::string component;  // its description
    std::optional<int> gpu;
    std::string rule;
    std::string subject;
    Health severity = Health::kUnhealthy;
    std::string detail;
    std::string advice;
    WallTime since;
    std::set<std::string> held_by;
    bool over = false;  // it ended more than kGatherTime ago
    bool operator==(const Part&) const = default;
  };

  std::string id;
  bool injected = false;
  bool announced = false;
  std::vector<Part> faults;

  Health severity() const;
  bool operator==(const Incident&) const = default;
};

struct IncidentChange {
  Incident incident;
  bool ended = false;
  WallTime time;
  bool operator==(const IncidentChange&) const = default;
};

// Groups faults into incidents, and says when each opens and ends. It is pure.
class IncidentTracker {
 public:
  // One cause often opens several faults within moments, and one fault may give way to another.
  static constexpr auto kGatherTime = std::chrono::seconds(2);

  // `open` are the incidents that the last agent left. Faults below `least` are ignored.
  IncidentTracker(Health least, std::vector<Incident> open) : least_(least), open_(std::move(open)) {}

  std::vector<IncidentChange> observe(const Snapshot& snapshot, Now now);

  const std::vector<Incident>& open() const { return open_; }
  // Whether a change is waiting for kGatherTime to pass.
  bool is_gathering() const { return !due_.empty() || !ended_.empty(); }

 private:
  void add(const ComponentId& component, const std::string& description, const Fault& fault,
           const Snapshot& snapshot);
  void mark_parts_over(Instant now);

  Health least_;
  std::vector<Incident> open_;
  std::map<std::string, Instant> due_;     // when each incident's next change is to be told
  std::map<std::string, Instant> ended_;   // by key, the parts that have ended and are not yet over
  std::optional<std::uint64_t> revision_;  // of the last snapshot
};

}  // namespace gputend::notify

#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/driver_watch.h"
#include "base/result.h"
#include "model/snapshot.h"

namespace gputend {

struct NodeSettings {
  Origin origin = Origin::kHardware;
  std::string boot_id;
  Duration interval;
  HealthPolicy policy;
};

// All that is known of the node's GPUs: reports go in, a record to store and a snapshot come out.
// It has no thread, clock or file of its own.
class Node {
 public:
  Node(NodeSettings settings, const std::vector<Vendor>& vendors, NodeRecord remembered, Instant start);

  void apply(Vendor vendor, const Report& report, Instant now);

  // Brings the record up to date and describes the result.
  Snapshot judge(Now now);

  // Both take effect with the next judge(), and give the GPU's index.
  Result<int> inject(std::string_view gpu, const Drill& drill);
  Result<int> clear(std::string_view gpu);

  bool take_restart_request(Vendor vendor, Instant now) {
    return drivers_.at(vendor).take_restart_request(now);
  }

  // False for a moment at the start, while the record is not fit to be stored.
  bool numbered() const;
  const NodeRecord& record() const { return record_; }

 private:
  DriverState judge_driver(Vendor vendor, const DriverWatch& driver, Now now);
  std::optional<GpuState> judge_gpu(const Slot& slot, Now now);

  NodeSettings settings_;
  NodeRecord record_;
  std::map<Vendor, DriverWatch> drivers_;
  std::map<PciAddress, std::map<int, std::uint64_t>> xid_counts_;
  Instant start_;
  Instant last_judged_;
};

}  // namespace gputend

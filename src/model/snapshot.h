#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/fault.h"
#include "model/identity.h"
#include "model/sample.h"

namespace gputend {

enum class Origin : std::uint8_t { kHardware, kSimulated, kCaptured };
template <>
inline constexpr std::array kNames<Origin> = {"hardware", "simulated", "captured"};

struct GpuState {
  int index = 0;
  Identity identity;
  std::shared_ptr<const Sample> sample;  // null unless fresh
  std::string unread_because;            // set when there is no sample
  Health health = Health::kHealthy;
  std::vector<Fault> faults;
  bool answered = false;  // at least once since the agent started
  bool drill = false;
  std::map<int, std::uint64_t> xid_counts;

  // Only a GPU that this agent has seen working is handed out.
  bool usable() const { return answered && health != Health::kUnhealthy; }
};

struct DriverState {
  Vendor vendor = Vendor::kNvidia;
  DriverInfo info;
  std::string unavailable_because;  // empty while it lists GPUs
  bool expected = false;            // the node has, or had, GPUs of this vendor
  std::optional<Fault> fault;       // withdraws all of the vendor's GPUs
  bool settled = false;             // every GPU has had its chance to answer
  std::uint64_t crashes = 0;
};

// Everything the agent knows at one moment. Immutable once published.
struct Snapshot {
  Origin origin = Origin::kHardware;
  Instant taken;
  std::vector<GpuState> gpus;  // by index
  std::vector<DriverState> drivers;
  std::map<std::string, std::string> problems;  // of the agent's own parts, by part

  const DriverState* driver(Vendor vendor) const {
    for (const auto& state : drivers) {
      if (state.vendor == vendor) return &state;
    }
    return nullptr;
  }

  bool settled() const {
    for (const auto& state : drivers) {
      if (!state.settled) return false;
    }
    return true;
  }
};

}  // namespace gputend

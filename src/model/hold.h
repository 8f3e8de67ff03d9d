#pragma once

#include <set>
#include <string>
#include <vector>

#include "model/component.h"
#include "model/workload.h"

namespace gputend {

enum class HolderKind : std::uint8_t {
  kPod,        // has a device of a device plugin
  kClaim,      // a prepared claim of our DRA driver
  kJob,        // has a grant from the ledger
  kOperator,   // has cordoned or detached the component
  kOperation,  // is working on the component
  kOutside,    // a workload that another scheduler or DRA driver placed
  kProcess,    // computes on a GPU that nobody holds
};
template <>
inline constexpr std::array kNames<HolderKind> = {"pod",       "claim",   "job",    "operator",
                                                  "operation", "outside", "process"};

struct Holder {
  HolderKind kind = HolderKind::kJob;
  std::string name;  // empty for a pod until the kubelet has listed it
  std::string uid;   // tells apart two claims that have had the same name

  bool is_kubernetes() const { return kind == HolderKind::kPod || kind == HolderKind::kClaim; }
  // A response holds under its id alone, and any other operation under PLAN-ID.
  bool is_maintenance() const {
    return kind == HolderKind::kOperation && name.find('-') != std::string::npos;
  }
  bool is_repair() const { return kind == HolderKind::kOperation && name.starts_with("repair-"); }
  bool is_test() const { return kind == HolderKind::kOperation && name.starts_with("test-"); }
  // The holds of these kinds are deduced anew for each snapshot, and are never stored.
  bool is_inferred() const { return kind == HolderKind::kOutside || kind == HolderKind::kProcess; }
  bool operator==(const Holder&) const = default;
};

// The name of the operator when the agent detaches a driver by itself, for NVIDIA's GPU Operator.
inline constexpr const char* kAutomatic = "automatic";

enum class HoldEffect : std::uint8_t {
  kInUse,
  kOutOfService,
  kDetached,  // out of service, and not read either
};
template <>
inline constexpr std::array kNames<HoldEffect> = {"in-use", "out-of-service", "detached"};

// Says who has a component, or one partition of a GPU, and why.
struct Hold {
  Holder holder;
  HoldEffect effect = HoldEffect::kInUse;
  ComponentId target;     // the key is empty while no known GPU has the device
  std::string partition;  // empty for the whole GPU
  DeviceId device;        // what the holder was given, if it was given a device
  std::string reason;
  WallTime since;
  // For an operator's hold, these had the GPU when it began. For a pod that the kubelet has not listed, it is
  // one of these.
  std::set<std::string> workloads;

  bool operator==(const Hold&) const = default;
};
using Holds = std::vector<Hold>;

// Devices of one resource, which are taken all together or not at all.
struct HoldRequest {
  Holder holder;
  std::vector<DeviceId> devices;  // by the names and ids of the catalog
};

}  // namespace gputend

#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/catalog.h"
#include "model/event.h"
#include "model/fault.h"
#include "model/history.h"
#include "model/identity.h"
#include "model/kubelet_report.h"
#include "model/ledger.h"
#include "model/operation.h"
#include "model/port.h"
#include "model/sample.h"
#include "model/topology.h"
#include "model/workload.h"

namespace gputend {

enum class Origin : std::uint8_t { kHardware, kSimulated, kCaptured };
template <>
inline constexpr std::array kNames<Origin> = {"hardware", "simulated", "captured"};

struct GpuState : Component {
  int index = 0;
  Identity identity;
  std::shared_ptr<const Sample> sample;  // null unless fresh
  std::string unread_because;            // set when there is no sample

  bool answered = false;  // since the agent started; in observe mode, being listed is enough
  bool drill = false;
  std::map<int, std::uint64_t> xid_counts;
  int last_xid = 0;
  std::string_view last_xid_meaning;
  Holds holds;                   // those on the components that it needs too
  std::set<Workload> workloads;  // describes the containers and jobs among its holders
  ProcessPods process_pods;
  std::map<std::string, Usage> usage;  // by Workload::key()
  UnusedTime unused;
  std::optional<double> idle_seconds;  // for which it has been held and doing nothing
  ServiceRecord service;
  bool under_test = false;  // now or moments ago, so its sample may list our own processes

  // Only a GPU that this agent has seen working is handed out.
  bool usable() const { return answered && health != Health::kUnhealthy; }
  // False where the input says nothing of health. Such a GPU can still be placed.
  bool health_known() const { return health != Health::kHealthy || !sample || !sample->placeholder; }
  // The processes that compute on it although nobody holds it: left over, or started without asking.
  std::vector<Process> unowned_processes() const;
};

struct DriverState : Component {
  Vendor vendor = Vendor::kNvidia;
  DriverInfo info;
  std::string unavailable_because;  // empty while it lists GPUs
  bool expected = false;            // the node has, or had, GPUs of this vendor

  bool settled = false;  // every GPU has had its chance to answer
  std::uint64_t crashes = 0;
  std::vector<PciAddress> awaited;  // GPUs that should be there, which a loading driver may yet list
};

// No GPU needs the host, so its faults withdraw none.
struct HostState : Component {
  bool settled = true;                      // the RDMA ports have had their chance to answer
  std::optional<double> seconds_into_boot;  // only while their links may still be coming up
};

// A fault that has opened or ended.
struct FaultChange {
  std::uint64_t revision = 0;  // of the first snapshot that shows it
  Instant noticed;
  ComponentId component;
  std::string description;  // of the component
  Fault fault;
  bool ended = false;
};

// Everything the agent knows at one moment. Immutable once published.
struct Snapshot {
  Origin origin = Origin::kHardware;
  bool enforcing = true;  // as opposed to observing
  Instant taken;
  std::uint64_t revision = 0;  // grows whenever more than readings has changed
  std::vector<GpuState> gpus;  // by index
  std::vector<DriverState> drivers;
  std::vector<NicState> nics;
  HostState host;
  std::vector<std::string> notes;               // oddities of the hardware that are no faults
  std::map<std::string, std::string> problems;  // of the agent's own parts, by part
  std::shared_ptr<const Journal> journal = std::make_shared<Journal>();
  std::map<std::pair<std::string, std::string>, std::uint64_t> actions;  // counts, by action and outcome
  std::vector<Operation> operations;
  // The latest tests and repairs that have ended, for those who asked for them.
  std::shared_ptr<const std::vector<Operation>> finished = std::make_shared<std::vector<Operation>>();
  KubeletView kubelet;
  std::shared_ptr<const PodLabels> pod_labels;  // may be null
  std::string node;                             // its name; empty for a capture
  int earlier_boots_with_command = 0;           // in the last day

  // Each is a new object whenever it has changed.
  std::shared_ptr<const Topology> topology = std::make_shared<Topology>();
  std::shared_ptr<const ResourceCatalog> catalog = std::make_shared<ResourceCatalog>();
  std::shared_ptr<const Ledger> ledger = std::make_shared<Ledger>();
  std::shared_ptr<const History> history = std::make_shared<History>();
  // The latest ones, so that a reader that was busy misses no fault that came and went.
  std::shared_ptr<const std::vector<FaultChange>> fault_changes =
      std::make_shared<std::vector<FaultChange>>();

  // The drivers, the host, the ports and then the GPUs.
  std::vector<const Component*> components() const;
  const Component* component(const ComponentId& id) const;
  // The GPUs that are this component, or need it.
  std::vector<const GpuState*> gpus_affected_by(const ComponentId& id) const;
  const GpuState* gpu(int index) const;
  const GpuState* gpu(const ComponentId& id) const;

  // What a device id stands for, whichever plugin or configuration gave it. Empty if nothing of ours.
  std::vector<GpuPart> parts_of(std::string_view device_id) const;
  // An AMD GPU lacks them while its driver is still starting it.
  bool lacks_device_nodes(const GpuPart& part) const;
  // This is about health alone. Whether a device is free is for placement::availability() to say.
  bool usable(const Offer& offer) const;
  std::size_t usable_devices(const Resource& resource) const;

  // Whether the driver's absence matters: the node has GPUs of its vendor, or no GPU at all.
  bool misses(const DriverState& state) const {
    return !state.unavailable_because.empty() && (state.expected || gpus.empty());
  }

  const DriverState* driver(Vendor vendor) const {
    for (const auto& state : drivers) {
      if (state.vendor == vendor) return &state;
    }
    return nullptr;
  }

  // Whether the host or a port is unhealthy. That fails the node, even where it withdraws no GPU.
  bool is_at_fault() const {
    return host.health == Health::kUnhealthy ||
           std::ranges::count(nics, Health::kUnhealthy, &NicState::health) > 0;
  }

  // Its own faults, and those of the components that it needs.
  std::vector<Fault> faults_affecting(const Component& affected) const;
  // The pods that hold a GPU, by Workload::pod_name(), each with one of its workloads.
  std::map<std::string, const Workload*> pods() const;
  // Whether the kubelet, if there is one, has said which of the catalog's devices its pods hold.
  bool knows_pods() const { return !kubelet.silent && (!kubelet.covers || kubelet.covers == catalog); }
  bool settled() const {
    for (const auto& state : drivers) {
      if (!state.settled) return false;
    }
    return host.settled;
  }
};

}  // namespace gputend

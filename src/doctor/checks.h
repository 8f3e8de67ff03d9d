#pragma once

#include "base/json.h"
#include "doctor/kubelet_settings.h"
#include "model/kubernetes_settings.h"
#include "model/snapshot.h"

// What `gputend doctor` makes of a node. It reads files and changes nothing.
namespace gputend::doctor {

enum class Level : std::uint8_t { kOk, kNote, kProblem };

struct Finding {
  std::string check;
  Level level = Level::kOk;
  std::string text;
  std::string fix;
};
using Findings = std::vector<Finding>;

// From the agent's status and topology documents.
void check_gpus(const Json& status, Findings& findings);
void check_nccl_file(const Json& status, const Json& topology, const Path& host_root, Findings& findings);

void check_runtime(const Json& status, const Path& host_root, const KubernetesSettings& settings,
                   Findings& findings);

// What could be learnt of and from the kubelet.
struct Kubelet {
  Result<KubeletSettings> settings;
  Result<std::map<std::string, std::set<std::string>>> healthy_devices;  // by resource
  Result<Workloads> workloads;
  NumaNodes nodes;
};
void check_registration(const Json& status, const Kubelet& kubelet, Findings& findings);
void check_policies(const Kubelet& kubelet, Findings& findings);
void check_pods(const Kubelet& kubelet, Findings& findings);

}  // namespace gputend::doctor

template <>
inline constexpr std::array gputend::kNames<gputend::doctor::Level> = {"ok", "note", "problem"};

#pragma once

#include <string>

#include "base/files.h"
#include "kubernetes/handover.h"

// Our calls to the kubelet. Each has a short deadline.
namespace gputend::kubernetes {

// The plugin must be listening on `endpoint`, a file name in `plugin_dir`: the kubelet calls it back.
Result<> register_plugin(const Path& plugin_dir, const std::string& endpoint, const std::string& resource);

// Which containers hold which GPU, whichever plugin gave it to them.
Result<Workloads> list_workloads(const Path& pod_resources_socket, const Snapshot& snapshot);

// Every pod, and every device that a container holds; those of our DRA driver only `with_claims`.
Result<Books> list_books(const Path& pod_resources_socket, bool with_claims);

struct Allocatable {
  std::map<std::string, std::set<std::string>> devices;  // the healthy ones, by resource
  CpuList cpus;                                          // empty unless the CPU manager is static
};
Result<Allocatable> list_allocatable(const Path& pod_resources_socket);

}  // namespace gputend::kubernetes

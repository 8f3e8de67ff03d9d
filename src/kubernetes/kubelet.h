#pragma once

#include <string>

#include "base/files.h"
#include "model/snapshot.h"

// Our calls to the kubelet. Each has a short deadline.
namespace gputend::kubernetes {

// The plugin must be listening on `endpoint`, a file name in `plugin_dir`: the kubelet calls it back.
Result<> register_plugin(const Path& plugin_dir, const std::string& endpoint, const std::string& resource);

// Which containers hold which GPU, whichever plugin gave it to them.
Result<Workloads> list_workloads(const Path& pod_resources_socket, const Snapshot& snapshot);

// How many healthy devices the kubelet has of a resource, from whichever plugin.
Result<int> allocatable_devices(const Path& pod_resources_socket, const std::string& resource);

}  // namespace gputend::kubernetes

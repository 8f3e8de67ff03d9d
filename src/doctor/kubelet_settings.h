#pragma once

#include "base/files.h"
#include "model/cpu_list.h"

namespace gputend::doctor {

// The defaults are the kubelet's.
struct KubeletSettings {
  std::string source;  // where they were read, for people
  std::string cpu_policy = "none";
  std::string topology_policy = "none";
  bool strict_reservation = false;
  std::string directory = "/var/lib/kubelet";
  Path root;  // below which we see the kubelet's paths
};

// From `file` if one is named, else from the flags and files of the kubelet that listens on `socket`, else
// from where distributions keep the file. ENOENT means that there is none.
Result<KubeletSettings> read_kubelet_settings(const Path& host_root, const Path& socket,
                                              const std::string& file);

}  // namespace gputend::doctor

#pragma once

#include "sources/machine/described.h"

namespace gputend {

inline constexpr const char* kCloudNcclFile = "/var/run/nvidia-topologyd/virtualTopology.xml";

// Reads a file for NCCL_TOPO_FILE, or one that NCCL or RCCL has dumped.
Result<Described> parse_nccl_xml(std::string_view text);

// Seats the devices that both know as the file does.
void overlay(Machine& machine, const Machine& file);

// Does that with the host's file, and notes the outcome in machine.nccl. Only the cloud's may be absent.
void overlay_nccl_file(Machine& machine, const Path& host_root, const std::string& path);

// Differs whenever the file has changed.
std::string nccl_file_stamp(const Path& host_root, const std::string& path);

}  // namespace gputend

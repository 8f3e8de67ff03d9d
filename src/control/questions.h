#pragma once

#include "base/json.h"
#include "model/snapshot.h"

// Reads that take arguments, each a JSON object in and out. Nothing is granted.
namespace gputend::questions {

// {"count", "free", "include", "resource"}; the lists are text, such as "0,1,6-7".
Result<Json> place(const Snapshot& snapshot, const Json& question);

// {"resource", "reserved_cpus", "allocatable_cpus"}.
Result<Json> shapes(const Snapshot& snapshot, const Json& question);

// Those that have any of the node's GPUs, or the one that the question names.
Result<std::vector<const Resource*>> resources_asked_for(const Snapshot& snapshot, const Json& question);

}  // namespace gputend::questions

#pragma once

#include <map>

#include "model/sample.h"
#include "sources/nvidia/library.h"
#include "sources/nvidia/profiler.h"

namespace gputend::nvml {

// The MIG devices of a GPU whose identity is otherwise known.
std::vector<Partition> read_mig_devices(const Library& library, GpuCalls& gpu, const Identity& parent,
                                        const Path& host_root);

// Reads what each MIG device has of its own.
class MigSampler {
 public:
  explicit MigSampler(const Api& api) : api_(api) {}

  std::vector<PartitionSample> sample(GpuCalls& gpu);
  bool warming_up() const;
  void forget() { instances_.clear(); }

 private:
  struct Instance {
    Instance(const Api& api, unsigned id) : profiler(api, id) {}
    Profiler profiler;
    Readings readings;
  };

  const Api& api_;
  // By the UUID of its first MIG device, since instance ids are reused after a repartition.
  std::map<std::string, Instance> instances_;
};

}  // namespace gputend::nvml

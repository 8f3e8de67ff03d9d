#include "model/machine.h"

#include "base/text.h"

namespace gputend {

NumaNodes read_numa_nodes(const Path& root) {
  const auto directory = root / "sys/devices/system/node";
  NumaNodes nodes;
  for (const auto& name : list_names(directory)) {
    const auto id = parse_integer<int>(after(name, "node").value_or(""));
    const auto cpus = id ? parse_cpu_list(Directory(directory / name).text("cpulist")) : std::nullopt;
    if (cpus && !cpus->empty()) nodes[*id] = *cpus;
  }
  return nodes;
}

}  // namespace gputend

#include "sources/nvidia/compute_mode.h"

#include "sources/nvidia/library.h"

namespace gputend {

Result<unsigned> compute_mode(const std::vector<Path>& driver_roots, PciAddress pci,
                              const std::string& mode) {
  const auto wanted = mode == "exclusive" ? nvml::kComputeExclusive : parse_integer<unsigned>(mode);
  if (!wanted && !mode.empty()) return fail("\"{}\" is not a compute mode", mode);
  const auto library = nvml::load(driver_roots, /*attach_lazily=*/false);
  GPUTEND_TRY(library);
  const auto& api = library->api;
  nvml::Handle gpu = nullptr;
  unsigned present = 0;
  auto status = api.DeviceGetHandleByPciBusId_v2(pci.str().c_str(), &gpu);
  if (status == nvml::kSuccess)
    status = wanted ? api.DeviceSetComputeMode(gpu, *wanted) : api.DeviceGetComputeMode(gpu, &present);
  if (status != nvml::kSuccess) return fail("the driver says: {}", library->describe(status));
  return wanted.value_or(present);
}

}  // namespace gputend

#include "base/json.h"
#include "base/log.h"
#include "config/config.h"

namespace gputend {
namespace {

// AMD's exporter matches keys in any letter case, and ignores those that it does not know.
Json member(const Json& object, std::string_view name) {
  for (const auto& [key, value] : object.items()) {
    if (lower(key) == lower(name)) return value;
  }
  return Json::object();
}

}  // namespace

Result<> add_amd_thresholds(const Path& file, HealthPolicy& policy) {
  const auto json = read_json_file(file);
  GPUTEND_TRY(json);
  const auto thresholds = member(member(*json, "GPUConfig"), "HealthThresholds");
  for (const auto& [key, value] : thresholds.items()) {
    if (upper(key) == "GPU_CPER_MAX_AGE") continue;  // CPER records are not in sysfs.
    const auto block = block_of_field(key);
    if (!block) {
      log::warn("{}: skipped in HealthThresholds: {}", file.string(), block.error().message);
      continue;
    }
    if (!value.is_number_unsigned())
      return fail("{}: {} must be a whole number, 0 or more, not {}", file.string(), key, dump(value));
    policy.ecc_thresholds.try_emplace(*block, value.get<std::uint64_t>());
  }
  return {};
}

}  // namespace gputend

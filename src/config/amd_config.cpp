#include "base/json.h"
#include "base/log.h"
#include "config/config.h"
#include "config/settings_file.h"
#include "model/cpu_list.h"

namespace gputend {
namespace {

constexpr std::size_t kMostCustomLabels = 10;

// AMD's exporter matches keys in any letter case, and ignores those that it does not know.
Json member(const Json& object, std::string_view name) {
  for (const auto& [key, value] : object.items()) {
    if (lower(key) == lower(name)) return value;
  }
  return {};
}

bool is_metric_word(const std::string& word) {
  return !word.empty() && !word.starts_with("__") && word.find_first_of("0123456789") != 0 &&
         lower(word).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string::npos;
}

Result<std::string> read_text(const Json& section, const char* key) {
  const auto value = member(section, key);
  if (!value.is_null() && !value.is_string()) return fail("{} must be text, not {}", key, dump(value));
  return value.is_null() ? "" : std::string(trim(value.get<std::string>()));
}

Result<> read_names(const Json& section, const char* key, std::set<std::string>& names) {
  for (const auto& name : member(section, key)) {
    if (!name.is_string()) return fail("{} must be a list of names, and has {}", key, dump(name));
    names.insert(lower(trim(name.get<std::string>())));
  }
  return {};
}

Result<> read_thresholds(const Json& thresholds, const Path& file, HealthPolicy& policy) {
  for (const auto& [key, value] : thresholds.items()) {
    if (upper(key) == "GPU_CPER_MAX_AGE") continue;  // CPER records are not in sysfs.
    const auto block = block_of_field(key);
    if (!block) {
      log::warn("{}: skipped in HealthThresholds: {}", file.string(), block.error().message);
      continue;
    }
    if (!value.is_number_unsigned())
      return fail("{} must be a whole number, 0 or more, not {}", key, dump(value));
    policy.ecc_thresholds.try_emplace(*block, value.get<std::uint64_t>());
  }
  return {};
}

Result<> read_labels(const Json& section, AmdExporterSettings& settings) {
  GPUTEND_TRY(read_names(section, "Labels", settings.labels));
  const auto custom = member(section, "CustomLabels");
  for (const auto& [key, value] : custom.items()) {
    if (!is_metric_word(key) || !value.is_string() || custom.size() > kMostCustomLabels ||
        lower(key).ends_with("_index") || lower(key) == "clock_type")
      return fail("CustomLabels must give text to at most {} new label names, and has \"{}\"",
                  kMostCustomLabels, key);
    settings.custom_labels[lower(key)] = value.get<std::string>();
  }
  // These come from pods' labels, which the kubelet does not give. As unknown labels, they are named in the
  // log.
  const auto from_pods = member(section, "ExtraPodLabels");
  for (const auto& [key, value] : from_pods.items()) settings.labels.insert(lower(key));
  return {};
}

Result<> read_all(const Json& json, const Path& file, Config& config) {
  auto& settings = config.metrics.amd;
  const auto gpus = member(json, "GPUConfig");
  if (!gpus.is_null() && !gpus.is_object()) return fail("GPUConfig must be an object");
  GPUTEND_TRY(read_thresholds(member(gpus, "HealthThresholds"), file, config.health));
  GPUTEND_TRY(read_names(gpus, "Fields", settings.fields));
  GPUTEND_TRY(read_labels(gpus, settings));
  const auto selector = read_text(gpus, "Selector");
  GPUTEND_TRY(selector);
  const auto selected = parse_cpu_list(*selector);
  if (!selected) return fail("Selector must be a list such as 0,2-3, not \"{}\"", *selector);
  settings.gpus = *selected;
  const auto prefix = read_text(member(json, "CommonConfig"), "MetricsFieldPrefix");
  GPUTEND_TRY(prefix);
  if (!prefix->empty() && (!is_metric_word(*prefix) || prefix->starts_with("gputend_")))
    return fail("MetricsFieldPrefix cannot be \"{}\"", *prefix);
  settings.prefix = *prefix;
  if (const auto port = member(json, "ServerPort"); !port.is_null()) {
    if (!port.is_number_unsigned() || port > 65535)
      return fail("ServerPort must be a port, not {}", dump(port));
    if (config.listen.empty() && port > 0) config.listen = ":" + dump(port);
  }
  return {};
}

}  // namespace

Result<> apply_amd_config(const Path& file, Config& config) {
  const auto text = read_settings_file(file);
  GPUTEND_TRY(text);
  const auto json = parse_json_object(*text);
  if (!json) return fail("cannot read {}: {}", file.string(), json.error().message);
  if (const auto read = read_all(*json, file, config); !read)
    return fail("{}: {}", file.string(), read.error().message);
  return {};
}

}  // namespace gputend

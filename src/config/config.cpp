#include "config/config.h"

#include "config/yaml_reader.h"

namespace gputend {
namespace {

using namespace std::chrono_literals;

void read_thresholds(const Value& section, HealthPolicy& policy) {
  std::vector<Value::Key> keys;
  for (const auto block : values_of<EccBlock>()) {
    keys.push_back({"GPU_ECC_UNCORRECT_" + upper(name_of(block)),
                    [&policy, block](const Value& value) { policy.ecc_thresholds[block] = value.count(); }});
  }
  section.keys(keys);
}

void read_health(const Value& section, HealthPolicy& policy) {
  section.keys({
      {"mode", [&](const Value& value) { policy.mode = value.choice<HealthMode>(); }},
      {"hang_timeout", [&](const Value& value) { policy.hang_timeout = value.duration(1s, 1h); }},
      {"thresholds", [&](const Value& value) { read_thresholds(value, policy); }},
  });
}

void read_strategies(const Value& list, KubernetesSettings& settings) {
  settings.device_list_strategy.clear();
  for (const auto& item : list.items())
    settings.device_list_strategy.insert(item.choice<DeviceListStrategy>());
  if (settings.device_list_strategy.empty()) list.reject("at least one strategy");
}

void read_kubernetes(const Value& section, KubernetesSettings& settings) {
  section.keys({
      {"device_plugin_dir", [&](const Value& value) { settings.device_plugin_dir = value.absolute_path(); }},
      {"pod_resources_socket",
       [&](const Value& value) { settings.pod_resources_socket = value.absolute_path(); }},
      {"cdi_dir", [&](const Value& value) { settings.cdi_dir = value.absolute_path(); }},
      {"device_list_strategy", [&](const Value& value) { read_strategies(value, settings); }},
      {"pass_device_specs", [&](const Value& value) { settings.pass_device_specs = value.boolean(); }},
  });
}

Config read_config(const Value& file) {
  Config config;
  file.keys({
      {"interval", [&](const Value& value) { config.interval = value.duration(50ms, 5min); }},
      {"health", [&](const Value& value) { read_health(value, config.health); }},
      {"kubernetes", [&](const Value& value) { read_kubernetes(value, config.kubernetes); }},
  });
  return config;
}

// yaml-cpp's own messages for a tab blame something else, and some tabs it silently misreads.
void reject_tab_indentation(std::string_view text) {
  YAML::Mark mark;
  for (std::size_t start = 0; start < text.size(); ++mark.line) {
    const auto line = text.substr(start, text.find('\n', start) - start);
    const auto indent = std::min(line.find_first_not_of(" \t\r"), line.size());
    if (indent < line.size() && line[indent] != '#' && contains(line.substr(0, indent), "\t")) {
      throw YAML::ParserException(mark, "YAML is indented with spaces, and this line has a tab");
    }
    start += line.size() + 1;
  }
}

}  // namespace

Result<Config> parse_config(const std::string& text, const std::string& file_name) {
  try {
    reject_tab_indentation(text);
    std::optional<Config> config;
    for (const auto& document : YAML::LoadAll(text)) {
      if (document.IsNull()) continue;
      if (config) throw YAML::ParserException(document.Mark(), "a second YAML document begins here; use one");
      config = read_config(Value(document, "", document.Mark()));
    }
    return config.value_or(Config{});
  } catch (const YAML::Exception& error) {
    return fail("{}:{}: {}", file_name, std::max(error.mark.line, 0) + 1, error.msg);
  }
}

Result<Config> load_config(const Path& file) {
  const auto text = read_text_file(file);
  GPUTEND_TRY(text);
  return parse_config(*text, file);
}

}  // namespace gputend

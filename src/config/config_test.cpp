#include "config/config.h"

#include <gmock/gmock.h>

namespace gputend {
namespace {

using namespace std::chrono_literals;

std::string error_of(const std::string& text) {
  const auto config = parse_config(text, "c.yaml");
  return config ? "no error" : config.error().message;
}

TEST(Config, AnEmptyFileGivesTheDefaults) {
  for (const char* text : {"", "# nothing\n", "---\n", "health:\n"}) {
    const auto config = parse_config(text, "c.yaml");
    ASSERT_TRUE(config) << text;
    EXPECT_EQ(config->interval, 1s);
    EXPECT_EQ(config->health.hang_timeout, 30s);
    EXPECT_EQ(config->health.mode, HealthMode::kEnforce);
  }
}

TEST(Config, SpacingLetterCaseAndLineEndsDoNotMatter) {
  const auto config = parse_config(
      "Interval :  0.5 S\r\n\r\nHEALTH:\r\n    mode: Observe\r\n    thresholds: "
      "{gpu_ecc_uncorrect_xgmi_wafl: '2'}\r\n"
      "kubernetes: {device_list_strategy: [CDI-CRI, envvar], pass_device_specs: FALSE}\r\n",
      "c.yaml");
  ASSERT_TRUE(config) << config.error().message;
  EXPECT_EQ(config->interval, 500ms);
  EXPECT_EQ(config->health.mode, HealthMode::kObserve);
  EXPECT_EQ(config->health.ecc_thresholds.at(from_name<EccBlock>("xgmi_wafl").value()), 2);
  EXPECT_EQ(config->kubernetes.device_list_strategy.size(), 2);
  EXPECT_FALSE(config->kubernetes.pass_device_specs);
}

TEST(Config, ErrorsNameTheFileTheLineAndTheWayOut) {
  const std::map<std::string, std::string> cases = {
      {"\nintervall: 1s", R"(c.yaml:2: unknown key "intervall"; the nearest valid key is "interval")"},
      {"health:\n  thresholds:\n    GPU_ECC_UNCORRECT_UCM: 1",
       R"(c.yaml:3: unknown key "GPU_ECC_UNCORRECT_UCM")"},
      {"interval: 5", R"(c.yaml:1: interval must be a time from 50ms to 5m, with its unit, not "5")"},
      {"interval: 0s", "c.yaml:1: interval must be a time"},
      {"interval:", "c.yaml:1: interval must be a single value"},
      {"health: {mode: enforse}",
       R"(c.yaml:1: health.mode must be one of enforce, observe, not "enforse"; the nearest is "enforce")"},
      {"health: {thresholds: {GPU_ECC_UNCORRECT_UMC: -1}}",
       "c.yaml:1: health.thresholds.GPU_ECC_UNCORRECT_UMC must be a whole number"},
      {"health: observe", R"(c.yaml:1: health must be lines of "key: value")"},
      {"interval: 1s\nINTERVAL: 2s", "c.yaml:2: interval is set twice"},
      {"health:\n\tmode: observe", "c.yaml:2: YAML is indented with spaces"},
      {"interval: 1s\n---\ninterval: 2s", "c.yaml:3: a second YAML document"},
      {"health: {mode: observe", "c.yaml:1: end of map flow not found"},
      {"interval:\u00a01s", "c.yaml:1: this line has a no-break space"},
      {"health: {rules: {overheat: {}}}",
       R"(c.yaml:1: unknown key "overheat" in health.rules; the nearest valid key is "overheating")"},
      {"health: {rules: {gpu_lost: {threshold: 1}}}",
       "c.yaml:1: health.rules.gpu_lost.threshold must be left out"},
      {"health: {rules: {cordoned: {severity: ignore}}}", R"(c.yaml:1: unknown key "cordoned")"},
      {"health: {xids: {x79: ignore}}", "c.yaml:1: health.xids must be keyed by numbers"},
      {"actions: {command: on}", "c.yaml:1: actions must be given a program"},
      {"actions: {program: /sbin/shutdown -h now}", "c.yaml:1: actions.program must be a list"},
      {"actions: {program: [shutdown]}", "c.yaml:1: actions.program must be an absolute path"},
      {"kubernetes: {cdi_dir: cdi}", "c.yaml:1: kubernetes.cdi_dir must be an absolute path"},
      {"kubernetes: {device_list_strategy: []}",
       "c.yaml:1: kubernetes.device_list_strategy must be at least one"},
  };
  for (const auto& [text, expected] : cases) EXPECT_THAT(error_of(text), testing::StartsWith(expected));
}

TEST(Config, DeepNestingIsRefused) {
  EXPECT_THAT(error_of(std::string(5000, '[')), testing::StartsWith("c.yaml:1: "));
}

}  // namespace
}  // namespace gputend

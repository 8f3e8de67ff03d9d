#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

// The fake driver's world: lines of "key value" in the file that $FAKE_NVML_STATE names, read again whenever
// that file is replaced. harness/nvidia.py writes it.
namespace fake_nvml {

std::optional<std::string> lookup(const std::string& key);

// Tests the condition now and after each change. False if the time ran out first.
bool wait_until(const std::function<bool()>& condition, std::chrono::milliseconds limit);

}  // namespace fake_nvml

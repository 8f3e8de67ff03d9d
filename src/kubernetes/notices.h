#pragma once

#include <map>
#include <string>

#include "model/snapshot.h"

// The reasons for a GPU's state, as the Node's condition and its events tell them.
namespace gputend::kubernetes {

struct Condition {
  std::string status;
  std::string reason;
  std::string message;

  bool operator==(const Condition&) const = default;
};
inline constexpr const char* kConditionType = "GPUHealthy";

// Warnings are left out, since they come and go.
Condition node_condition(const Snapshot& snapshot);

struct Notice {
  std::string owner;  // "GPU 3 (uuid, serial)" or "the nvidia driver"
  std::vector<int> gpus;
  Fault fault;

  std::string message() const;
};

// One for each open fault, under a key that is the same for as long as it stays open, over restarts too.
std::map<std::string, Notice> notices(const Snapshot& snapshot);

}  // namespace gputend::kubernetes

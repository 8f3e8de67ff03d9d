#include "agent/echo_filter.h"

namespace gputend {
namespace {

// Longer than the log may wait, at the start, for the drivers to settle.
constexpr auto kLongestEcho = std::chrono::seconds(30);
constexpr std::size_t kMostKinds = 1024;

}  // namespace

bool EchoFilter::is_echo(const Event& event, Instant now) {
  if (event.kind != EventKind::kXid || !event.pci) return false;
  if (unpaired_.size() >= kMostKinds) unpaired_.clear();
  auto& state = unpaired_[{*event.pci, event.code}];
  if (now - state.last > kLongestEcho) state.from_log = 0;
  state.last = now;
  const bool echo = event.from_log ? state.from_log < 0 : state.from_log > 0;
  // NVML tells of nothing from before the start, so no echo of that is to come.
  if (echo || !event.before_start) state.from_log += event.from_log ? 1 : -1;
  return echo;
}

}  // namespace gputend

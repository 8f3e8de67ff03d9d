#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "model/event.h"

namespace gputend::kernel_log {

// One line without its wrapping, as /dev/kmsg, dmesg, syslog or the journal wrote it.
struct Line {
  std::string_view message;                   // empty if it is not the kernel's
  std::optional<std::uint64_t> sequence;      // these two are in /dev/kmsg's records only
  std::optional<std::uint64_t> microseconds;  // since the boot
};
Line unwrap(std::string_view line);

// Finds events in the kernel's messages. A pattern counts only at the start of a message, and a process's
// name is never searched, so that no user can make one up.
class MessageParser {
 public:
  std::optional<Event> parse(std::string_view message);

 private:
  std::optional<Event> parse_nvrm(std::string_view text);

  // One message about a lost GPU spans three lines.
  std::optional<PciAddress> named_gpu_;
};

}  // namespace gputend::kernel_log

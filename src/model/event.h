#pragma once

#include <cstdint>

#include "model/names.h"
#include "model/pci_address.h"

namespace gputend {

enum class EventKind : std::uint8_t { kXid };
template <>
inline constexpr std::array kNames<EventKind> = {"xid"};

// Something that happened once, as opposed to a state that can be read again.
struct Event {
  EventKind kind = EventKind::kXid;
  PciAddress pci;
  int code = 0;
};

}  // namespace gputend

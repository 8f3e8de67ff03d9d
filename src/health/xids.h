#pragma once

#include <span>
#include <string_view>

#include "model/event.h"

namespace gputend {

// What some Xids or SXids mean. A severity of kHealthy is reported as an event, and is no fault.
struct XidInfo {
  std::string_view codes;  // such as "39-41 70"
  std::string_view category;
  Health severity;
  Action action;
  std::string_view meaning;
};

// The last row of each has no codes, and stands for all others.
std::span<const XidInfo> xid_catalogue();
std::span<const XidInfo> sxid_catalogue();

// The catalogue's row for an Xid or SXid, corrected by what the log line itself says.
XidInfo classify_xid(const Event& event);

// Whether an Xid 154 says that the driver no longer asks for any recovery.
bool reports_recovery(const Event& event);

}  // namespace gputend

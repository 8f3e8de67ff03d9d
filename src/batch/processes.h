#pragma once

#include <optional>
#include <string>

#include "base/result.h"
#include "model/ledger.h"

// The processes that claims live by. They are in our own /proc, whatever the host root is.
namespace gputend::batch {

// Nothing for a process that has ended, even if it is yet to be reaped.
std::optional<ProcessId> identify(int pid);
inline bool is_alive(ProcessId process) { return identify(process.pid) == process; }

// The nearest of our ancestors that has this name.
std::optional<int> ancestor_named(std::string_view name);

// A command's processes are known by a number in their RLIMIT_LOCKS, which Linux has not enforced since 2.4.
// Unlike a parent, a session, a descriptor or a variable, it stays with a daemon or an orphan, and unlike a
// cgroup it needs no privilege.
std::uint64_t mark_of(ProcessId wrapper);
Result<> carry_mark(std::uint64_t mark);

// A process other than the owner that carries the claim's mark.
std::optional<ProcessId> find_heir(const Claim& claim);

// The number, where it has no name.
std::string user_name(std::uint32_t uid);

}  // namespace gputend::batch

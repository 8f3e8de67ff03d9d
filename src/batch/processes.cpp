#include "batch/processes.h"

#include <pwd.h>
#include <sys/resource.h>

#include <array>
#include <cerrno>

#include "base/files.h"
#include "base/text.h"

namespace gputend::batch {
namespace {

struct Stat {
  std::string name;
  bool ended = false;
  int parent = 0;
  std::uint64_t started = 0;
};

std::optional<Stat> read_stat(int pid) {
  enum Field : std::uint8_t { kState = 0, kParent = 1, kThreads = 17, kStarted = 19 };  // after the name
  const auto text = read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  // The name may have parentheses of its own.
  const auto begin = text.find('(');
  const auto end = text.rfind(')');
  if (end == std::string::npos) return std::nullopt;
  const auto fields = split(std::string_view(text).substr(end + 1), ' ');
  if (fields.size() <= kStarted) return std::nullopt;
  return Stat{.name = text.substr(begin + 1, end - begin - 1),
              // Its first thread is a zombie too while the others work on.
              .ended = contains("ZX", fields[kState]) && parse_integer(fields[kThreads]) <= 1U,
              .parent = parse_integer<int>(fields[kParent]).value_or(0),
              .started = parse_integer(fields[kStarted]).value_or(0)};
}

// The first of the columns that follow `label` in a file of /proc.
std::optional<std::uint64_t> first_column(const Directory& proc, const std::string& file,
                                          std::string_view label) {
  const auto text = proc.text(file);
  const auto at = text.find(label);
  if (at == std::string::npos) return std::nullopt;
  const auto columns = trim(std::string_view(text).substr(at + label.size()));
  return parse_integer(columns.substr(0, columns.find_first_of(" \t")));
}

}  // namespace

std::optional<ProcessId> identify(int pid) {
  const auto stat = read_stat(pid);
  if (!stat || stat->ended) return std::nullopt;
  return ProcessId{.pid = pid, .started = stat->started};
}

std::optional<int> ancestor_named(std::string_view name) {
  int pid = ::getppid();
  while (const auto stat = read_stat(pid)) {
    if (stat->name == name) return pid;
    pid = stat->parent;
  }
  return std::nullopt;
}

std::uint64_t mark_of(ProcessId wrapper) {
  constexpr unsigned kPidBits = 22;
  return (wrapper.started << kPidBits) | static_cast<std::uint64_t>(wrapper.pid);
}

Result<> carry_mark(std::uint64_t mark) {
  rlimit limit{};
  ::getrlimit(RLIMIT_LOCKS, &limit);
  limit.rlim_cur = mark;
  if (::setrlimit(RLIMIT_LOCKS, &limit) != 0)
    return fail_system(errno, "cannot raise the limit on file locks");
  return {};
}

std::optional<ProcessId> find_heir(const Claim& claim) {
  if (claim.mark == 0 || !claim.granted()) return std::nullopt;
  const Directory proc("/proc");
  // One that forks and ends while we look leaves a child that the list lacks, so look again at what is new.
  constexpr int kMostLooks = 8;
  std::set<std::string> seen;
  for (int look = 0, news = 1; news > 0 && look < kMostLooks; ++look) {
    news = 0;
    for (const auto& name : list_names("/proc")) {
      const auto pid = parse_integer<int>(name);
      if (!pid || !seen.insert(name).second) continue;
      ++news;
      if (first_column(proc, name + "/limits", "Max file locks") != claim.mark) continue;
      // Anyone can copy a mark.
      const auto uid = first_column(proc, name + "/status", "\nUid:");
      const auto process = identify(*pid);
      if (process && process != claim.owner && (uid == claim.uid || uid == 0U)) return process;
    }
  }
  return std::nullopt;
}

std::string user_name(std::uint32_t uid) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  ::getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? printable(found->pw_name) : std::to_string(uid);
}

}  // namespace gputend::batch

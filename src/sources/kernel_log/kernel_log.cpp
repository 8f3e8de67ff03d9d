#include "sources/kernel_log/kernel_log.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <utility>

#include "base/text.h"

namespace gputend {
namespace {

// The rest of a longer line is dropped. The kernel's own limit is 1 KiB, before escaping.
constexpr std::size_t kLongestLine = 8192;
// Bounds one read(), so that a flood cannot keep the agent from its GPUs.
constexpr std::size_t kMostBytes = std::size_t{256} * 1024;

// Undoes what terminals and editors add. The kernel writes none of it, and escapes what a user could slip in.
std::string_view plain_text(std::string& line) {
  // Without its NULs, a line that was saved as UTF-16 is the same line.
  if (contains(line, {"\0", 1})) std::erase(line, '\0');
  for (auto colour = line.find("\x1b["); colour != std::string::npos; colour = line.find("\x1b[", colour)) {
    line.erase(colour, std::min(line.find_first_not_of("0123456789;", colour + 2), line.size()) + 1 - colour);
  }
  for (auto space = line.find("\u00a0"); space != std::string::npos; space = line.find("\u00a0", space))
    line.replace(space, 2, " ");
  return after(line, "\xef\xbb\xbf").value_or(after(line, "\xff\xfe").value_or(line));
}

}  // namespace

KernelLog::KernelLog(Path file, std::string boot_id, std::string cursor)
    : file_(std::move(file)), boot_id_(std::move(boot_id)), cursor_(std::move(cursor)) {}

Result<> KernelLog::open() {
  std::error_code unknown;
  // The kernel's own buffer has no end to wait for.
  const bool wait = finite_ && !std::filesystem::is_character_file(file_, unknown);
  Fd fd(::open(file_.c_str(), O_RDONLY | O_CLOEXEC | (wait ? 0 : O_NONBLOCK)));
  struct stat status{};
  if (!fd || ::fstat(fd.get(), &status) != 0) return fail_system(errno, "cannot open {}", file_.string());
  fd_ = std::move(fd);
  regular_ = S_ISREG(status.st_mode);
  inode_ = status.st_ino;
  partial_.clear();

  // A cursor is "BOOT_ID SEQUENCE" in the kernel's buffer, and "file-INODE OFFSET" in a file.
  const auto position =
      parse_integer(after(cursor_, regular_ ? fmt::format("file-{} ", inode_) : boot_id_ + " ").value_or(""));
  last_sequence_ = regular_ ? std::nullopt : position;
  offset_ = regular_ && position <= static_cast<std::uint64_t>(status.st_size) ? position.value_or(0) : 0;
  if (regular_) ::lseek(fd_.get(), static_cast<off_t>(offset_), SEEK_SET);
  return {};
}

bool KernelLog::replaced() const {
  struct stat status{};
  return regular_ && ::stat(file_.c_str(), &status) == 0 &&
         (status.st_ino != inode_ || std::cmp_less(status.st_size, offset_));
}

Result<std::vector<Event>> KernelLog::read() {
  caught_up_ = true;
  if (!fd_) GPUTEND_TRY(open());
  std::vector<Event> events;
  std::array<char, 2 * kLongestLine> block;  // NOLINT(*-member-init): read() fills it
  for (std::size_t total = 0; total < kMostBytes;) {
    const auto size = ::read(fd_.get(), block.data(), block.size());
    // EPIPE: the kernel has overwritten records that we had yet to read, and goes on with the oldest it has.
    if (size < 0 && (errno == EPIPE || errno == EINTR)) continue;
    if (size < 0 && errno != EAGAIN) {
      auto failure = fail_system(errno, "cannot read {}", file_.string());
      fd_ = {};
      return failure;
    }
    ended_ = size == 0;
    if (size <= 0) {
      if (finite_) consume("\n", events);
      backlog_ = false;
      if (!finite_ && replaced()) {  // by log rotation
        fd_ = {};
        cursor_.clear();
        caught_up_ = false;
      }
      return events;
    }
    total += static_cast<std::size_t>(size);
    consume({block.data(), static_cast<std::size_t>(size)}, events);
  }
  caught_up_ = false;
  return events;
}

void KernelLog::consume(std::string_view bytes, std::vector<Event>& events) {
  while (!bytes.empty()) {
    const auto end = bytes.find('\n');
    const auto piece = bytes.substr(0, end);
    partial_.append(piece.substr(0, kLongestLine - partial_.size()));
    const auto taken = std::min(piece.size() + 1, bytes.size());
    offset_ += taken;
    bytes.remove_prefix(taken);
    if (end == std::string_view::npos) return;
    take_line(plain_text(partial_), events);
    partial_.clear();
  }
}

void KernelLog::take_line(std::string_view text, std::vector<Event>& events) {
  const auto line = kernel_log::unwrap(text);
  if (line.sequence && line.sequence <= last_sequence_) return;
  auto event = parser_.parse(line.message);
  if (!event) return;
  event->before_start = backlog_;
  if (regular_) {
    cursor_ = fmt::format("file-{} {}", inode_, offset_);
  } else if (line.sequence) {
    cursor_ = fmt::format("{} {}", boot_id_, *line.sequence);
    // The kernel stamps its records with the same clock as steady_clock, near enough.
    const auto age = Clock::now().time_since_epoch() -
                     std::chrono::microseconds(*line.microseconds % (std::uint64_t{1} << 52));
    event->age = std::max(std::chrono::floor<Duration>(age), Duration());
  }
  events.push_back(std::move(*event));
}

}  // namespace gputend

#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "sources/kernel_log/line_parser.h"

namespace gputend {

// Reads /dev/kmsg from the start of the boot, or a saved log from its start, and then follows it. It never
// writes, never blocks, and needs the same memory for any amount of log.
class KernelLog {
 public:
  // `cursor` is what cursor() gave in an earlier run: nothing up to there is read again.
  KernelLog(Path file, std::string boot_id, std::string cursor);

  // The next events. After an error the next call opens the log afresh.
  Result<std::vector<Event>> read();

  // For a log that is complete: waits for a pipe, and takes a last line that has no line end.
  void read_to_the_end() { finite_ = true; }

  // False while read() has more to give at once.
  bool caught_up() const { return caught_up_; }
  // Negative for a file, which has to be read again now and then.
  int fd() const { return regular_ || ended_ ? -1 : fd_.get(); }
  // Just after the last event.
  const std::string& cursor() const { return cursor_; }

 private:
  Result<> open();
  bool replaced() const;
  void consume(std::string_view bytes, std::vector<Event>& events);
  void take_line(std::string_view text, std::vector<Event>& events);

  Path file_;
  std::string boot_id_;
  std::string cursor_;
  bool finite_ = false;

  Fd fd_;
  bool regular_ = false;
  std::uint64_t inode_ = 0;
  std::uint64_t offset_ = 0;
  std::optional<std::uint64_t> last_sequence_;
  std::string partial_;
  bool caught_up_ = false;
  bool ended_ = false;
  bool backlog_ = true;
  kernel_log::MessageParser parser_;
};

}  // namespace gputend

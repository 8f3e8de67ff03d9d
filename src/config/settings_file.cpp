#include "config/settings_file.h"

#include <map>
#include <mutex>

namespace gputend {

Result<std::string> read_settings_file(const Path& file) {
  if (std::error_code absent; !std::filesystem::is_fifo(file, absent)) return read_text_file(file);
  static std::mutex mutex;
  static std::map<Path, Result<std::string>> pipes;
  const std::scoped_lock lock(mutex);
  if (!pipes.contains(file)) pipes.emplace(file, read_text_file(file));
  return pipes.at(file);
}

}  // namespace gputend

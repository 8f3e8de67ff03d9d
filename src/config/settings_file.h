#pragma once

#include "base/files.h"

namespace gputend {

// As read_text_file, but a pipe gives its first text again: read anew it would be empty, which is valid.
Result<std::string> read_settings_file(const Path& file);

}  // namespace gputend

#pragma once

#include <string_view>

namespace gputend::kubernetes {

// Whether the text has only the letters of an object's name, so that a path or a selector can hold it as it
// is. Its length is not judged.
constexpr bool has_only_name_letters(std::string_view text) {
  return text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") == std::string_view::npos;
}

}  // namespace gputend::kubernetes

#pragma once

#include <span>
#include <string_view>

namespace gputend::web {

struct Asset {
  std::string_view name;
  std::string_view content;
};

// The files of src/web/assets. Defined in a source that cmake/embed.cmake writes.
std::span<const Asset> assets();

}  // namespace gputend::web

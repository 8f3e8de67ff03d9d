#pragma once

#include <string>
#include <vector>

namespace gputend {

using Table = std::vector<std::vector<std::string>>;

// Left-aligned columns, two spaces apart.
std::string align(const Table& rows);

// The first row is the heading.
std::string markdown(const Table& rows);

}  // namespace gputend

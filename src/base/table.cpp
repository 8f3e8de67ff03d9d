#include "base/table.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace gputend {

std::string align(const Table& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      text += i + 1 < row.size() ? fmt::format("{:{}}", row[i], widths[i] + 2) : row[i];
    }
    text += '\n';
  }
  return text;
}

std::string markdown(const Table& rows) {
  std::string text;
  for (const auto& row : rows) {
    text += fmt::format("| {} |\n", join(row, " | "));
    if (&row == rows.data())
      text += fmt::format("|{}|\n", join(std::vector<std::string>(row.size(), "---"), "|"));
  }
  return text;
}

}  // namespace gputend

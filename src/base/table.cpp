#include "base/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"

namespace gputend {
namespace {

std::vector<std::size_t> widths_of(const Table& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], letters_in(row[i]));
  }
  return widths;
}

}  // namespace

std::size_t letters_in(std::string_view text) {
  return static_cast<std::size_t>(
      std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; }));
}

void drop_column(Table& rows, std::string_view heading) {
  const auto column = std::ranges::find(rows.front(), heading) - rows.front().begin();
  for (auto& row : rows) {
    if (column < std::ssize(row)) row.erase(row.begin() + column);
  }
}

void fit(Table& rows, std::size_t width, std::initializer_list<std::string_view> expendable) {
  for (const auto heading : expendable) {
    const auto widths = widths_of(rows);
    if (std::accumulate(widths.begin(), widths.end(), 2 * (widths.size() - 1)) <= width) return;
    drop_column(rows, heading);
  }
}

std::string align(const Table& rows) {
  const auto widths = widths_of(rows);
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

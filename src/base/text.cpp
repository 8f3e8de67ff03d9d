#include "base/text.h"

#include <fmt/core.h>
#include <fnmatch.h>
#include <boost/nowide/utf/convert.hpp>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <numeric>

namespace gputend {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    auto diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const auto replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

// Near means that a third of the letters are wrong at most, two are swapped, or one word begins the other.
bool is_near(const std::string& word, const std::string& candidate) {
  const auto distance = edit_distance(word, candidate);
  const auto shorter = std::min(word.size(), candidate.size());
  return distance <= std::max<std::size_t>(1, shorter / 3) ||
         (distance == 2 && std::ranges::is_permutation(word, candidate)) ||
         (shorter >= 3 && (word.starts_with(candidate) || candidate.starts_with(word)));
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kPadding(" \t\r\n\0", 5);
  const auto first = text.find_first_not_of(kPadding);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kPadding) - first + 1);
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (auto& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

std::string upper(std::string_view text) {
  std::string result(text);
  for (auto& letter : result) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return result;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const auto end = std::min(text.find(separator), text.size());
    if (const auto piece = trim(text.substr(0, end)); !piece.empty()) pieces.push_back(piece);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string join(std::span<const std::string> pieces, std::string_view separator) {
  std::string result;
  for (const auto& piece : pieces) {
    if (&piece != pieces.data()) result += separator;
    result += piece;
  }
  return result;
}

std::optional<std::string_view> after(std::string_view text, std::string_view prefix) {
  return text.starts_with(prefix) ? std::optional(text.substr(prefix.size())) : std::nullopt;
}

std::optional<double> parse_real(std::string_view text) {
  text = trim(text);
  double value = 0;
  const auto* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc{} && stop == end && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

std::string printable(std::string_view text) {
  // Nearly all text is plain ASCII. This fast path matters because a flood in the kernel log passes through
  // here.
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; })) return std::string(text);
  // The last two ranges change the direction of the text that follows.
  const auto is_control = [](char32_t c) {
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x202a && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
  };
  using boost::nowide::utf::convert_string;
  auto letters = convert_string<char32_t>(text.data(), text.data() + text.size());
  std::ranges::replace_if(letters, is_control, U'\ufffd');
  return convert_string<char>(letters.data(), letters.data() + letters.size());
}

std::string_view plain_text(std::string& line) {
  // Without its NULs, a line that was saved as UTF-16 is the same line.
  if (contains(line, {"\0", 1})) std::erase(line, '\0');
  for (auto colour = line.find("\x1b["); colour != std::string::npos; colour = line.find("\x1b[", colour)) {
    line.erase(colour, std::min(line.find_first_not_of("0123456789;", colour + 2), line.size()) + 1 - colour);
  }
  for (auto space = line.find("\u00a0"); space != std::string::npos; space = line.find("\u00a0", space))
    line.replace(space, 2, 1, ' ');
  return after(line, "\xef\xbb\xbf").value_or(after(line, "\xff\xfe").value_or(line));
}

std::string_view take_line(std::string_view& text) {
  const auto line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(std::min(text.size(), line.size() + (text.substr(line.size(), 2) == "\r\n" ? 2 : 1)));
  return line;
}

std::string_view take(std::string_view& text, std::string_view separator) {
  const auto end = text.find(separator);
  const auto head = text.substr(0, end);
  text.remove_prefix(end == std::string_view::npos ? text.size() : end + separator.size());
  return head;
}

std::string count_of(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool matches_pattern(const std::string& text, const std::string& pattern) {
  return ::fnmatch(pattern.c_str(), text.c_str(), FNM_CASEFOLD) == 0;
}

std::string list_of(const std::set<int>& numbers) {
  std::string text;
  for (const int number : numbers) {
    if (!text.empty()) text += number == *numbers.rbegin() ? " and " : ", ";
    text += std::to_string(number);
  }
  return text;
}

std::uint64_t stable_hash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return hash;
}

std::string nearest(std::string_view word, std::span<const std::string> candidates) {
  const auto given = lower(word.substr(0, 100));  // The cost grows with this length.
  const auto best = std::ranges::min_element(candidates, {}, [&](const auto& candidate) {
    return std::pair(!is_near(given, lower(candidate)), edit_distance(given, lower(candidate)));
  });
  return best != candidates.end() && is_near(given, lower(*best)) ? *best : "";
}

std::string suggest(std::string_view word, std::span<const std::string> candidates, std::string_view lead) {
  const auto best = nearest(word, candidates);
  return best.empty() ? "" : fmt::format("; {} \"{}\"", lead, best);
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  text = trim(text);
  const auto digits = std::min(text.find_first_not_of("0123456789."), text.size());
  const auto amount = parse_real(text.substr(0, digits));
  auto unit = lower(trim(text.substr(digits)));
  if (unit.ends_with('b')) unit.pop_back();
  const bool binary = unit.ends_with('i');
  if (binary) unit.pop_back();
  const auto place = unit.size() == 1 ? std::string_view("mgt").find(unit) : std::string_view::npos;
  if (!amount || *amount > 1e6 || place == std::string_view::npos) return std::nullopt;
  return static_cast<std::uint64_t>(*amount * std::pow(binary ? 1024 : 1000, place + 2));
}

}  // namespace gputend

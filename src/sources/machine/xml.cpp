#include "sources/machine/xml.h"

#include <algorithm>

#include "base/text.h"

namespace gputend {

Result<> load_element(pugi::xml_document& document, std::string_view text, std::string_view root) {
  const auto opening = fmt::format("<{}", root);
  const auto closing = fmt::format("</{}>", root);
  const auto start = text.find(opening);
  if (start == std::string_view::npos) return fail("it has no {}>", opening);
  const auto end = text.find(closing, start);
  if (end == std::string_view::npos) return fail("it is cut short: it has no {}", closing);
  if (contains(text.substr(end), opening))
    return fail("it holds more than one report; keep the one to be judged");
  const auto parsed = document.load_buffer(text.data() + start, end + closing.size() - start,
                                           pugi::parse_default, pugi::encoding_utf8);
  if (parsed) return {};
  const auto before = text.substr(0, start + static_cast<std::size_t>(parsed.offset));
  return fail("line {}: {}", std::ranges::count(before, '\n') + 1, parsed.description());
}

}  // namespace gputend

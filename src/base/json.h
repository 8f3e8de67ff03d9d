#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>

#include "base/files.h"

// Slow to compile: keep it out of widely used headers.
namespace gputend {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

// An object, nested no deeper than is safe to copy and print.
inline Result<Json> parse_json_object(std::string_view text) {
  constexpr int kDeepest = 32;
  try {
    bool too_deep = false;
    auto json = Json::parse(text, [&](int depth, Json::parse_event_t, Json&) {
      too_deep = too_deep || depth > kDeepest;
      return !too_deep;
    });
    if (too_deep) return fail("it is nested deeper than the limit of {}", kDeepest);
    if (!json.is_object()) return fail("it is not a JSON object");
    return json;
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    return fail("{}", message.substr(message.find(' ') + 1));
  }
}

inline Result<Json> read_json_file(const Path& file) {
  const auto text = read_text_file(file);
  GPUTEND_TRY(text);
  auto json = parse_json_object(*text);
  if (!json) return fail("cannot read {}: {}", file.string(), json.error().message);
  return json;
}

// Never throws on text that is not UTF-8.
inline std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace gputend

#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>

// Slow to compile: keep it out of widely used headers.
namespace gputend {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

// Never throws on text that is not UTF-8.
inline std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace gputend

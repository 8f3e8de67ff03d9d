#include "base/json.h"

template class nlohmann::basic_json<nlohmann::ordered_map>;

namespace gputend {

Result<Json> parse_json_object(std::string_view text) {
  GPUTEND_TRY(check_json_limits(text));
  try {
    auto json = Json::parse(text);
    if (!json.is_object()) return fail("it is not a JSON object");
    return json;
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    return fail("{}", message.substr(message.find(' ') + 1));
  }
}

Result<Json> read_json_file(const Path& file) {
  const auto text = read_text_file(file);
  GPUTEND_TRY(text);
  auto json = parse_json_object(*text);
  if (!json) return fail("cannot read {}: {}", file.string(), json.error().message);
  return json;
}

std::string dump(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace gputend

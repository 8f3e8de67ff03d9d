#include "kubernetes/api_client.h"

#include "base/text.h"

namespace gputend::kubernetes {

using namespace std::chrono_literals;

Duration ApiClient::retry_delay() {
  return std::max(server_delay_, jittered(std::min<Duration>(125ms * (1 << std::min(failures_, 8)), 20s)));
}

Duration ApiClient::jittered(Duration delay) {
  return Duration(std::uniform_int_distribution<Duration::rep>(delay.count() / 2, delay.count())(random_));
}

Result<> ApiClient::remove(const std::string& path) {
  const auto reply = request("DELETE", path, "", "");
  if (!reply && reply.error().code != kNotFound) return Failure(reply.error());
  return {};
}

Result<> ApiClient::watch(const std::string& path, const std::function<void(const Json&)>& on_event) {
  const auto length = jittered(10min);
  const auto each_line = [&](std::string_view line) {
    on_event(parse_json_object(line).value_or(Json::object()));
  };
  GPUTEND_TRY(send({.target = fmt::format("{}&watch=1&timeoutSeconds={}", path, length / 1s),
                    .timeout = length + 10s,
                    .each_line = each_line}));
  return {};
}

Result<Json> ApiClient::request(const std::string& method, const std::string& path,
                                const std::string& content_type, const std::string& body) {
  http::Call call{.method = method, .target = path, .body = body};
  if (!content_type.empty()) call.headers["Content-Type"] = content_type;
  return send(std::move(call));
}

Result<Json> ApiClient::send(http::Call call) {
  ++failures_;
  server_delay_ = {};
  const auto credentials = credentials_ ? *credentials_ : read_credentials(kubeconfig_);
  if (!credentials) return fail("{}", credentials.error().message);
  const auto path = std::exchange(call.target, credentials->path_prefix + call.target);
  call.stop = stop_;
  call.headers["Accept"] = "application/json";
  if (!credentials->token.empty()) call.headers["Authorization"] = "Bearer " + credentials->token;

  const auto reply = http::fetch(credentials->server, call);
  if (!reply)
    return fail("cannot reach the API server at {}: {}", credentials->server.host, reply.error().message);
  auto parsed = parse_json_object(reply->body);
  auto json = parsed ? std::move(*parsed) : Json();
  if (reply->status / 100 == 2) {
    if (!parsed && !call.each_line)
      return fail("cannot read the API server's answer to {} {}: {}", call.method, path,
                  parsed.error().message);
    // A successful read does not reset the back-off, because the write that follows it may still fail.
    failures_ = call.method == "GET" ? failures_ - 1 : 0;
    return json;
  }
  server_delay_ = reply->retry_after.value_or(0ms);
  const auto cause =
      json.is_object() && json["message"].is_string() ? json["message"].get<std::string>() : reply->body;
  return Failure(Error{.message = fmt::format("the API server answered {} {} with {}: {}", call.method, path,
                                              reply->status, trim(cause.substr(0, 400))),
                       .code = static_cast<int>(reply->status)});
}

}  // namespace gputend::kubernetes

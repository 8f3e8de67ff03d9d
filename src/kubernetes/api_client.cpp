#include "kubernetes/api_client.h"

#include "base/json.h"
#include "kubernetes/credentials.h"

namespace gputend::kubernetes {

using namespace std::chrono_literals;

Duration ApiClient::retry_delay() {
  return std::max(server_delay_, jittered(std::min<Duration>(125ms * (1 << std::min(failures_, 8)), 20s)));
}

Duration ApiClient::jittered(Duration delay) {
  return Duration(std::uniform_int_distribution<Duration::rep>(delay.count() / 2, delay.count())(random_));
}

Result<Json> ApiClient::request(const std::string& method, const std::string& path,
                                const std::string& content_type, const std::string& body) {
  ++failures_;
  server_delay_ = {};
  const auto credentials = read_credentials(kubeconfig_);
  if (!credentials) return fail("{}", credentials.error().message);
  http::Call call{.method = method,
                  .target = credentials->path_prefix + path,
                  .headers = {{"Accept", "application/json"}},
                  .body = body,
                  .stop = stop_};
  if (!content_type.empty()) call.headers["Content-Type"] = content_type;
  if (!credentials->token.empty()) call.headers["Authorization"] = "Bearer " + credentials->token;

  const auto reply = http::fetch(credentials->server, call);
  if (!reply)
    return fail("cannot reach the API server at {}: {}", credentials->server.host, reply.error().message);
  auto json = Json::parse(reply->body, nullptr, /*allow_exceptions=*/false);
  if (reply->status / 100 == 2 && json.is_object()) {
    // A read that works says nothing of the write that follows it.
    failures_ = method == "GET" ? failures_ - 1 : 0;
    return json;
  }
  server_delay_ = reply->retry_after.value_or(0ms);
  const auto cause =
      json.is_object() && json["message"].is_string() ? json["message"].get<std::string>() : reply->body;
  return Failure(Error{.message = fmt::format("the API server answered {} {} with {}: {}", method, path,
                                              reply->status, cause.substr(0, 400)),
                       .code = static_cast<int>(reply->status)});
}

}  // namespace gputend::kubernetes

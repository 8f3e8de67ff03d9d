#include "cli/claiming.h"

#include <cerrno>
#include <thread>

#include "base/text.h"
#include "batch/paths.h"
#include "http/client.h"

namespace gputend::cli {
namespace {

using namespace std::chrono_literals;

Result<http::Reply> post(const Path& socket, const char* path, const Json& body) {
  auto reply = http::fetch(socket, {.method = "POST", .target = path, .body = dump(body), .timeout = 5s});
  if (!reply) return fail("the agent does not answer on {}: {}", socket.string(), reply.error().message);
  return reply;
}

Result<Json> answer_in(const http::Reply& reply) {
  if (reply.status == 404) return fail("the agent is of an older release, which grants nothing");
  if (reply.status != 200) return fail("{}", trim(reply.body));
  return parse_json_object(reply.body);
}

}  // namespace

Result<Json> await_grant(const Path& socket, const Json& claim, Instant deadline,
                         const std::function<void(const std::string&)>& waiting) {
  std::string reason;
  for (auto since = Clock::now();;) {
    const auto reply = post(socket, batch::kClaimPath, claim);
    auto answer = reply ? answer_in(*reply) : Json{{"waiting_for", reply.error().message}, {"ahead", 10}};
    if (!answer || answer->value("granted", false)) return answer;
    if (const auto next = printable(answer->value("waiting_for", "")); next != reason) {
      reason = next;
      since = Clock::now();
      if (!reason.empty()) waiting(reason);
    }
    if (Clock::now() >= deadline) return Failure(Error{.message = reason, .code = ETIMEDOUT});
    // Often at the head of a queue that moves, and seldom elsewhere.
    const auto pause = 20ms * (1 + answer->value("ahead", 0)) + (Clock::now() - since) / 10;
    std::this_thread::sleep_for(std::min<Clock::duration>({pause, 1s, deadline - Clock::now()}));
  }
}

Result<Json> send_release(const Path& socket, const Json& what) {
  const auto reply = post(socket, batch::kReleasePath, what);
  GPUTEND_TRY(reply);
  return answer_in(*reply);
}

}  // namespace gputend::cli

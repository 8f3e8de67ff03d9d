#include "cli/grant_client.h"

#include <cerrno>
#include <thread>

#include "base/say.h"
#include "base/text.h"
#include "batch/paths.h"
#include "http/client.h"

namespace gputend::cli {
namespace {

using namespace std::chrono_literals;

// The agent may wait 2 s for the user directory.
constexpr auto kShortestRequestTimeout = 2500ms;

Result<http::Reply> post(const Path& socket, const char* path, const Json& body, Duration wait) {
  auto reply = http::fetch(socket, {.method = "POST", .target = path, .body = dump(body), .timeout = wait});
  if (!reply) return fail("the agent does not answer on {}: {}", socket.string(), reply.error().message);
  if (reply->status == 503) return fail("{}", trim(reply->body));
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
    const auto reply = post(socket, batch::kClaimPath, claim,
                            std::chrono::ceil<Duration>(std::clamp<Clock::duration>(
                                deadline - Clock::now(), kShortestRequestTimeout, kPatienceForAgent)));
    auto answer = reply ? answer_in(*reply) : Json{{"waiting_for", reply.error().message}, {"ahead", 10}};
    if (!answer || answer->value("granted", false)) return answer;
    if (const auto next = printable(answer->value("waiting_for", "")); next != reason) {
      reason = next;
      since = Clock::now();
      if (!reason.empty()) waiting(reason);
    }
    if (Clock::now() >= deadline) return Failure(Error{.message = reason, .code = ETIMEDOUT});
    // Poll quickly when first in line. Back off with the place in the queue, and with the time without news.
    const auto ahead = answer->value("ahead", 0);
    const auto pause = 20ms + 40ms * ahead + (Clock::now() - since) / 10;
    // The agent passes over a client that has been silent for 15 s.
    const auto longest = std::clamp<Duration>(80ms * ahead, 1s, 10s);
    std::this_thread::sleep_for(std::min<Clock::duration>({pause, longest, deadline - Clock::now()}));
  }
}

Result<Json> send_release(const Path& socket, const Json& what, Duration wait) {
  const auto reply = post(socket, batch::kReleasePath, what, wait);
  GPUTEND_TRY(reply);
  return answer_in(*reply);
}

Result<bool> send_cancel(const Path& socket, const std::string& job_id) {
  const auto reply = post(socket, batch::kCancelPath, {{"job_id", job_id}}, kPatienceForAgent);
  GPUTEND_TRY(reply);
  if (reply->status == 404) return fail("the agent is of an older release, which cannot cancel");
  const auto answer = answer_in(*reply);
  GPUTEND_TRY(answer);
  return answer->value("found", Json()) == true;
}

void say_notes(const Json& answer) {
  for (const auto& note : answer.value("notes", Json::array())) {
    if (note.is_string()) say(note.get<std::string>());
  }
}

}  // namespace gputend::cli

#include "cli/ask.h"

#include <cerrno>

#include "base/log.h"
#include "base/text.h"
#include "cli/wiring.h"
#include "http/client.h"

namespace gputend::cli {
namespace {

constexpr auto kHardwareDeadline = std::chrono::seconds(30);

bool no_agent(const Error& error) { return error.code == ENOENT || error.code == ECONNREFUSED; }

Result<std::string> body_of(const Result<http::Reply>& reply, const Path& socket) {
  if (!reply && no_agent(reply.error())) return fail("no agent is listening on {}", socket.string());
  if (!reply) return fail("cannot reach the agent on {}: {}", socket.string(), reply.error().message);
  if (reply->status != 200) return fail("{}", trim(reply->body));
  return reply->body;
}

Result<std::string> read_directly(const NodeOptions& options, const std::string& path) {
  log::silence();
  const auto config = read_config(options);
  GPUTEND_TRY(config);
  const auto agent = make_agent(options, *config, Lifetime::kOneShot);
  GPUTEND_TRY(agent);
  (*agent)->run_until_settled(Clock::now() + kHardwareDeadline);
  return make_routes(**agent).answer({.method = "GET", .path = path}).body;
}

}  // namespace

Result<std::string> ask(const NodeOptions& options, const std::string& path) {
  // A mistake in a file that was named is reported even if the agent, which has its own, answers.
  if (!options.config.empty()) GPUTEND_TRY(read_config(options));
  const bool names_a_source =
      !options.host_root.empty() || !options.driver_root.empty() || !options.kernel_log.empty();
  if (options.pretend() || (names_a_source && options.socket.empty())) return read_directly(options, path);
  const auto reply = http::fetch(options.socket_path(), {.target = path});
  if (!reply && no_agent(reply.error())) return read_directly(options, path);
  return body_of(reply, options.socket_path());
}

Result<int> tell(const NodeOptions& options, const std::string& what, const std::string& command) {
  // Otherwise a command meant for a simulation could reach the agent of the real GPUs.
  if (options.pretend()) {
    return fail("cannot {}: --simulate and --from belong to `serve`; name that agent's --socket here", what);
  }
  const auto reply = http::fetch(
      options.socket_path(),
      {.method = "POST", .target = kCommandPath, .body = command, .timeout = std::chrono::seconds(15)});
  const auto body = body_of(reply, options.socket_path());
  if (!body) return fail("cannot {}: {}", what, body.error().message);
  return print(*body);
}

Result<int> print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return fail_system(errno, "cannot write to standard output");
  }
  return 0;
}

}  // namespace gputend::cli

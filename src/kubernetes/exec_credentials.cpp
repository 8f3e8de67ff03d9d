#include "kubernetes/exec_credentials.h"

#include <mutex>

#include "base/json.h"
#include "base/run_child.h"
#include "base/text.h"

namespace gputend::kubernetes {
namespace {

constexpr auto kPatienceForPlugin = std::chrono::seconds(20);
// A plugin keeps a cache of its own, so its answer may be about to expire.
constexpr auto kTimeToReuseAnswer = std::chrono::seconds(10);

// The answer is a secret, so no error quotes it.
Result<Json> run_plugin(const ExecPlugin& plugin) {
  const Json request = {
      {"apiVersion", plugin.api_version}, {"kind", "ExecCredential"}, {"spec", {{"interactive", false}}}};
  // env adds the variables to ours, and searches the PATH.
  std::vector<std::string> words = {"env", "--", "KUBERNETES_EXEC_INFO=" + dump(request)};
  for (const auto* more : {&plugin.variables, &plugin.command})
    words.insert(words.end(), more->begin(), more->end());
  const auto child =
      run_child({.program = "/usr/bin/env", .arguments = words}, Clock::now() + kPatienceForPlugin);
  GPUTEND_TRY(child);
  const auto name = printable(plugin.command.front());
  if (!child->ending)
    return fail("{} did not end within {}; does it wait for a login?", name,
                format_duration(kPatienceForPlugin));
  if (!child->ending->success)
    return fail("{} {}: {}", name, child->ending->description, printable(trim(child->errors.substr(0, 300))));
  auto status = parse_json_object(child->output.value_or("")).value_or(Json::object())["status"];
  if (!status.is_object()) return fail("{} printed no ExecCredential", name);
  return status;
}

}  // namespace

Result<> add_exec_credentials(const ExecPlugin& plugin, Credentials& credentials) {
  static struct {
    std::mutex mutex;
    ExecPlugin plugin;
    Json status;
    Instant until;
  } last;
  const std::scoped_lock lock(last.mutex);
  if (last.plugin != plugin || Clock::now() >= last.until) {
    auto status = run_plugin(plugin);
    GPUTEND_TRY(status);
    last.plugin = plugin;
    last.status = std::move(*status);
    last.until = Clock::now() + kTimeToReuseAnswer;
  }
  for (const auto& [key, value] : {std::pair("token", &credentials.token),
                                   {"clientCertificateData", &credentials.server.certificate},
                                   {"clientKeyData", &credentials.server.key}}) {
    if (last.status[key].is_string()) *value = last.status[key].get<std::string>();
  }
  return {};
}

}  // namespace gputend::kubernetes

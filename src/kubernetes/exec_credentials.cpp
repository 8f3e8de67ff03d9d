#include "kubernetes/exec_credentials.h"

#include "base/environment.h"
#include "base/json.h"
#include "base/run_child.h"
#include "base/text.h"

namespace gputend::kubernetes {
namespace {

constexpr auto kPatienceForPlugin = std::chrono::seconds(20);

// The plugin's variables may be secrets, so they are no arguments.
std::vector<std::string> variables_of(const ExecPlugin& plugin) {
  const Json request = {
      {"apiVersion", plugin.api_version}, {"kind", "ExecCredential"}, {"spec", {{"interactive", false}}}};
  auto by_name = plugin.variables;
  by_name["KUBERNETES_EXEC_INFO"] = dump(request);
  return environment_with(std::move(by_name));
}

}  // namespace

// The answer is a secret, so no error quotes it.
Result<> add_exec_credentials(const ExecPlugin& plugin, Credentials& credentials) {
  std::vector<std::string> words = {"env", "--"};  // It searches the PATH.
  words.insert(words.end(), plugin.command.begin(), plugin.command.end());
  const auto child =
      run_child({.program = "/usr/bin/env", .arguments = words, .variables = variables_of(plugin)},
                Clock::now() + kPatienceForPlugin);
  GPUTEND_TRY(child);
  const auto name = printable(plugin.command.front());
  if (!child->ending)
    return fail("{} did not end within {}; does it wait for a login?", name,
                format_duration(kPatienceForPlugin));
  if (!child->ending->success)
    return fail("{} {}: {}", name, child->ending->description, printable(trim(child->errors.substr(0, 300))));
  auto status = parse_json_object(child->output.value_or("")).value_or(Json::object())["status"];
  if (!status.is_object()) return fail("{} printed no ExecCredential", name);
  for (const auto& [key, value] : {std::pair("token", &credentials.token),
                                   {"clientCertificateData", &credentials.server.certificate},
                                   {"clientKeyData", &credentials.server.key}}) {
    if (status[key].is_string()) *value = status[key].get<std::string>();
  }
  return {};
}

}  // namespace gputend::kubernetes

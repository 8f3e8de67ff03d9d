#include "kubernetes/credentials.h"

#include <yaml-cpp/yaml.h>

#include "base/environment.h"
#include "base/text.h"
#include "kubernetes/exec_credentials.h"

namespace gputend::kubernetes {
namespace {

Result<Credentials> of_service_account() {
  const Path directory = "/var/run/secrets/kubernetes.io/serviceaccount";
  const auto host = environment("KUBERNETES_SERVICE_HOST");
  if (host.empty()) return fail("no API server is known: this is not a pod, and there is no --kubeconfig");
  const auto token = read_file(directory / "token");
  GPUTEND_TRY(token);
  const auto authority = read_file(directory / "ca.crt");
  GPUTEND_TRY(authority);
  return Credentials{.server = {.host = host,
                                .port = environment("KUBERNETES_SERVICE_PORT", "443"),
                                .authority = *authority},
                     .token = std::string(trim(*token))};
}

std::string text(const YAML::Node& section, const std::string& key) {
  return section[key].as<std::string>("");
}

// The body of the entry called `name` in the list of `kind`s.
Result<YAML::Node> entry(const YAML::Node& file, const std::string& kind, const std::string& name) {
  for (const auto& item : file[kind + "s"]) {
    if (text(item, "name") == name) return item[kind];
  }
  return fail("it has no {} \"{}\"", kind, name);
}

// PEM text is given in base64 under KEY-data, or in a file named by KEY.
Result<> read_pem(const YAML::Node& section, const std::string& key, const Path& base, std::string& pem) {
  const auto bytes = YAML::DecodeBase64(text(section, key + "-data"));
  pem.assign(bytes.begin(), bytes.end());
  if (!pem.empty() || text(section, key).empty()) return {};
  const auto content = read_file(base / text(section, key));
  GPUTEND_TRY(content);
  pem = *content;
  return {};
}

Result<Credentials> parse_server(const std::string& url) {
  const auto rest = after(url, "https://");
  if (!rest) return fail("the server \"{}\" is not an https:// address", url);
  const auto slash = std::min(rest->find('/'), rest->size());
  auto host = rest->substr(0, slash);
  Credentials credentials{.server = {.port = "443"}, .path_prefix = std::string(rest->substr(slash))};
  if (credentials.path_prefix.ends_with('/')) credentials.path_prefix.pop_back();
  if (const auto colon = host.rfind(':'); colon != std::string_view::npos && !host.ends_with(']')) {
    credentials.server.port = host.substr(colon + 1);
    host = host.substr(0, colon);
  }
  credentials.server.host = host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
  return credentials;
}

ExecPlugin plugin_of(const YAML::Node& exec, const Path& base) {
  const auto program = exec["command"].as<std::string>();
  ExecPlugin plugin{.api_version = text(exec, "apiVersion"),
                    .command = {contains(program, "/") ? (base / program).string() : program}};
  for (const auto& argument : exec["args"]) plugin.command.push_back(argument.as<std::string>());
  for (const auto& variable : exec["env"]) plugin.variables[text(variable, "name")] = text(variable, "value");
  return plugin;
}

Result<Credentials> of_kubeconfig(const YAML::Node& file, const Path& base, bool run_plugin) {
  const auto context = entry(file, "context", text(file, "current-context"));
  GPUTEND_TRY(context);
  const auto cluster = entry(file, "cluster", text(*context, "cluster"));
  GPUTEND_TRY(cluster);
  const auto user = entry(file, "user", text(*context, "user"));
  GPUTEND_TRY(user);
  for (const std::string method : {"exec", "auth-provider"}) {
    if ((*user)[method] && (method != "exec" || !run_plugin))
      return fail("\"{}\" credentials are not supported; use a token or a client certificate", method);
  }

  auto credentials = parse_server(text(*cluster, "server"));
  GPUTEND_TRY(credentials);
  auto& server = credentials->server;
  server.expected_name = text(*cluster, "tls-server-name");
  server.verify = !(*cluster)["insecure-skip-tls-verify"].as<bool>(false);
  GPUTEND_TRY(read_pem(*cluster, "certificate-authority", base, server.authority));
  GPUTEND_TRY(read_pem(*user, "client-certificate", base, server.certificate));
  GPUTEND_TRY(read_pem(*user, "client-key", base, server.key));
  credentials->token = text(*user, "token");
  if (const auto name = text(*user, "tokenFile"); !name.empty()) {
    const auto token = read_text_file(base / name);
    GPUTEND_TRY(token);
    credentials->token = trim(*token);
  }
  if (const auto exec = (*user)["exec"])
    GPUTEND_TRY(add_exec_credentials(plugin_of(exec, base), *credentials));
  return credentials;
}

}  // namespace

Result<Credentials> read_credentials(const Path& kubeconfig, bool run_plugin) {
  if (kubeconfig.empty()) return of_service_account();
  const auto content = read_text_file(kubeconfig);
  GPUTEND_TRY(content);
  try {
    auto credentials = of_kubeconfig(YAML::Load(*content), kubeconfig.parent_path(), run_plugin);
    if (!credentials) return fail("cannot use {}: {}", kubeconfig.string(), credentials.error().message);
    return credentials;
  } catch (const YAML::Exception& error) {
    return fail("cannot read {}: {}", kubeconfig.string(), error.what());
  }
}

}  // namespace gputend::kubernetes

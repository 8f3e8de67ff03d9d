#include "cli/fleet.h"

#include <thread>

#include "base/environment.h"
#include "base/table.h"
#include "cli/ask.h"
#include "cli/status_view.h"
#include "control/routes.h"
#include "fleet/poller.h"
#include "kubernetes/agent_pods.h"
#include "kubernetes/credentials.h"

namespace gputend::cli {
namespace {

using fleet::NodeSummary;
using fleet::Target;

constexpr auto kFleetRefresh = std::chrono::seconds(5);

bool wants_tls(const FleetOptions& options) {
  return options.tls || !options.ca_file.empty() || !options.cert_file.empty() ||
         !options.server_name.empty();
}

// The API server's proxy reaches the pods from anywhere, but passes on no password and checks no certificate.
bool uses_proxy(const FleetOptions& options) {
  return options.kubernetes && !wants_tls(options) && options.user.empty();
}

// As kubectl finds it, apart from merging several files. Empty for a pod's service account.
Path kubeconfig_of(const FleetOptions& options) {
  if (!options.kubeconfig.empty()) return options.kubeconfig;
  const auto listed = environment("KUBECONFIG");
  if (const auto files = split(listed, ':'); !files.empty()) return files.front();
  const auto usual = Path(environment("HOME", "/")) / ".kube/config";
  return present(usual) ? usual : Path();
}

Result<std::vector<Target>> targets_in_cluster(const FleetOptions& options,
                                               const kubernetes::Credentials& cluster) {
  const auto pods = kubernetes::find_agent_pods(cluster, options.pod_namespace);
  GPUTEND_TRY(pods);
  if (pods->empty()) return fail("the cluster has no pod of gputend's agent");
  const HostPort api_server{cluster.server.host, cluster.server.port};
  std::vector<Target> targets;
  for (const auto& pod : *pods) {
    auto& target = targets.emplace_back(Target{.address = printable(pod.name), .node = printable(pod.node)});
    if (pod.ip.empty()) continue;
    target.url = uses_proxy(options) ? Url{true, api_server, cluster.path_prefix + pod.proxy_path}
                                     : Url{wants_tls(options), {pod.ip, "9400"}, ""};
  }
  return targets;
}

Result<std::vector<Target>> listed_targets(const FleetOptions& options) {
  std::vector<Target> targets;
  if (!options.hosts_file.empty()) {
    const auto text = read_text_file(options.hosts_file == "-" ? "/dev/stdin" : options.hosts_file);
    GPUTEND_TRY(text);
    auto listed = fleet::parse_targets(*text, options.hosts_file, wants_tls(options));
    GPUTEND_TRY(listed);
    targets = std::move(*listed);
  }
  for (const auto& host : options.hosts) {
    auto target = fleet::parse_target(host, wants_tls(options));
    GPUTEND_TRY(target);
    targets.push_back(std::move(*target));
  }
  if (targets.empty()) return fail("fleet needs hosts, a --hosts file that names some, or --kubernetes");
  return targets;
}

// A password is never an argument, which every user of the machine could read.
Result<std::string> login_of(const FleetOptions& options) {
  if (options.user.empty()) return "";
  // Anyone who may create a pod can give it the agent's labels.
  if (options.kubernetes && options.pod_namespace.empty())
    return fail("--user needs --namespace here, so that only the agents' pods get the password");
  const auto text =
      options.password_file.empty() ? environment("GPUTEND_PASSWORD") : read_text_file(options.password_file);
  GPUTEND_TRY(text);
  std::string_view lines = *text;
  const std::string password(take_line(lines));
  if (password.empty()) return fail("--user needs a password, in --password-file or $GPUTEND_PASSWORD");
  return http::basic_login(options.user, password);
}

Result<fleet::Poller::Settings> settings_of(const FleetOptions& options, const std::vector<Target>& targets,
                                            const kubernetes::Credentials& cluster) {
  const auto timeout = parse_duration(options.timeout);
  if (!timeout || *timeout <= Duration() || *timeout > std::chrono::hours(1))
    return fail("--timeout: \"{}\" is not a time such as 5s, up to 1h", options.timeout);
  const auto login = login_of(options);
  GPUTEND_TRY(login);
  fleet::Poller::Settings settings{.authorization = *login, .path = kStatusPath, .timeout = *timeout};
  http::TlsServer tls{.expected_name = options.server_name};
  for (auto [file, pem] : {std::pair(&options.ca_file, &tls.authority),
                           {&options.cert_file, &tls.certificate},
                           {&options.key_file, &tls.key}}) {
    const auto text = file->empty() ? "" : read_text_file(*file);
    GPUTEND_TRY(text);
    if (!file->empty() && !contains(*text, "-----BEGIN")) return fail("{} is not a PEM file", *file);
    *pem = *text;
  }
  if (uses_proxy(options)) {
    tls = cluster.server;
    if (!cluster.token.empty()) settings.authorization = "Bearer " + cluster.token;
  }
  if (options.kubernetes ||
      std::ranges::any_of(targets, [](const Target& target) { return target.url->tls; })) {
    auto client = http::TlsClient::make(tls);
    if (!client) return fail("cannot use the certificates: {}", client.error().message);
    settings.tls = std::move(*client);
  }
  return settings;
}

// Finds the nodes, and sets the poller up to ask them.
Result<std::vector<Target>> prepare(const FleetOptions& options, fleet::Poller& poller) {
  const auto cluster = options.kubernetes
                           ? kubernetes::read_credentials(kubeconfig_of(options), /*run_plugin=*/true)
                           : kubernetes::Credentials{};
  GPUTEND_TRY(cluster);
  auto targets = options.kubernetes ? targets_in_cluster(options, *cluster) : listed_targets(options);
  GPUTEND_TRY(targets);
  auto settings = settings_of(options, *targets, *cluster);
  GPUTEND_TRY(settings);
  poller.configure(std::move(*settings));
  return targets;
}

Json fleet_json(const std::vector<NodeSummary>& nodes) {
  auto list = Json::array();
  for (const auto& node : nodes) {
    list.push_back({{"address", node.address},
                    {"node", or_null(node.node)},
                    {"outcome", name_of(node.outcome)},
                    {"summary", node.summary},
                    {"gpus", or_null(node.gpus)},
                    {"usable", or_null(node.usable)},
                    {"free", or_null(node.free)},
                    {"waiting", or_null(node.waiting)},
                    {"origin", node.origin ? Json(name_of(*node.origin)) : Json()},
                    {"version", or_null(node.version)}});
  }
  return {{"nodes", list}};
}

std::string fleet_text(const std::vector<NodeSummary>& nodes, const Screen& screen) {
  const auto total = [&](std::optional<int> NodeSummary::* member) {
    int sum = 0;
    for (const auto& node : nodes) sum += (node.*member).value_or(0);
    return sum;
  };
  const auto count = [&](Outcome outcome) {
    return std::ranges::count(nodes, outcome, &NodeSummary::outcome);
  };
  const auto cell = [](std::optional<int> number) { return number ? std::to_string(*number) : "-"; };
  Table rows = {{"NODE", "ADDRESS", "GPUS", "USABLE", "FREE", "WAITING", "SUMMARY"}};
  for (const auto& node : nodes) {
    rows.push_back({node.node.empty() ? "-" : node.node, node.address, cell(node.gpus), cell(node.usable),
                    cell(node.free), cell(node.waiting),
                    painted(node.summary, name_of(node.outcome), screen)});
  }
  return fmt::format(
      "{}: {} unhealthy, {} unknown. Of the GPUs that were reported, {} of {} are usable and {} free.\n\n{}",
      count_of(nodes.size(), "node"), count(Outcome::kUnhealthy), count(Outcome::kUnknown),
      total(&NodeSummary::usable), total(&NodeSummary::gpus), total(&NodeSummary::free), align(rows));
}

}  // namespace

Result<int> show_fleet(const FleetOptions& options, bool watch, bool json) {
  fleet::Poller poller;
  auto targets = prepare(options, poller);
  GPUTEND_TRY(targets);
  if (!watch) {
    const auto nodes = poller.poll(*targets);
    GPUTEND_TRY(print(json ? dump(fleet_json(nodes), 2) + "\n" : fleet_text(nodes, Screen::detect())));
    return static_cast<int>(nodes.front().outcome);
  }
  while (true) {
    const auto next = Clock::now() + kFleetRefresh;
    const auto nodes = poller.poll(*targets);
    const auto screen = Screen::detect();
    auto text = fleet_text(nodes, screen);
    shorten(text, std::max<std::size_t>(screen.height, 6) - 1, screen.width);
    GPUTEND_TRY(json ? print(dump(fleet_json(nodes)) + "\n") : draw(text, screen));
    std::this_thread::sleep_until(next);
    // Pods come and go, and tokens expire. While the API server does not answer, the last pods are asked.
    if (auto pods = options.kubernetes ? prepare(options, poller) : targets) targets = std::move(pods);
  }
}

}  // namespace gputend::cli

#include "daemon/serve.h"

#include <malloc.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>

#include "base/environment.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "base/worker.h"
#include "daemon/batch_wiring.h"

#include "daemon/config_watcher.h"
#include "daemon/services.h"
#include "daemon/web_config_watcher.h"
#include "daemon/wiring.h"
#include "kubernetes/credentials.h"
#include "kubernetes/gpu_operator.h"
#include "kubernetes/node_watch.h"
#include "kubernetes/spelling.h"
#include "web/page.h"

namespace gputend {
namespace {

// Long enough for the first scrape to have readings, and short enough that none waits for a slow driver.
constexpr auto kWaitForFirstSample = std::chrono::milliseconds(150);

// Call before any thread starts, so that all inherit the mask.
Fd take_signals() {
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Fd(::signalfd(-1, &signals, SFD_CLOEXEC));
}

void tell_systemd(std::string_view message) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const auto length = environment("NOTIFY_SOCKET").copy(address.sun_path, sizeof address.sun_path);
  if (length == 0) return;
  if (address.sun_path[0] == '@') address.sun_path[0] = 0;
  const Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ::sendto(socket.get(), message.data(), message.size(), MSG_DONTWAIT,
           reinterpret_cast<const sockaddr*>(&address),
           static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length));
}

// systemd restarts an agent that has stopped publishing.
void feed_watchdog(Worker& feeder, const AgentApi& agent) {
  const auto microseconds = parse_integer<std::int64_t>(environment("WATCHDOG_USEC")).value_or(0);
  if (microseconds <= 0) return;
  feeder.start([&agent, period = Duration(microseconds / 4000)](const std::stop_token&) {
    if (Clock::now() - agent.snapshot()->taken < std::max<Duration>(period, std::chrono::seconds(5)))
      tell_systemd("WATCHDOG=1");
    return period;
  });
}

// glibc keeps the free pages in the middle of its heap, unless it is asked to give them back.
void keep_heap_small(Worker& trimmer) {
  trimmer.start([](const std::stop_token&) -> Duration {
    ::malloc_trim(0);
    return std::chrono::minutes(1);
  });
}

std::string listen_address(const ServeOptions& options, const Config& config) {
  if (!options.listen.empty()) return options.listen;
  return config.listen.empty() ? ":9400" : config.listen;
}

Result<std::string> node_name(const ServeOptions& options) {
  auto name = options.node_name;
  if (name.empty()) name = environment("NODE_NAME", lower(host_name()));
  if (name.empty() || !kubernetes::has_only_name_letters(name)) {
    return fail("\"{}\" cannot be the name of a Node: use lower-case letters, digits, dots and dashes", name);
  }
  return name;
}

}  // namespace

Result<int> serve(NodeOptions node, const ServeOptions& options) {
  // The name is too common to be heeded by any command but the one that replaces NVIDIA's plugin.
  if (options.kubernetes && !options.metrics_only && node.nvidia_plugin_config.empty())
    node.nvidia_plugin_config = environment("CONFIG_FILE");
  node.node_name = options.node_name;
  node.kubeconfig = options.kubeconfig;
  const auto signals = take_signals();
  Worker trimmer;
  keep_heap_small(trimmer);
  const auto stamp = ConfigWatcher::stamp(node);
  const auto config = read_config(node);
  GPUTEND_TRY(config);
  node.follows_kubelet = options.kubernetes || options.metrics_only || config->names_pods;
  const auto name = options.kubernetes ? node_name(options) : "";
  GPUTEND_TRY(name);
  if (!options.kubeconfig.empty()) GPUTEND_TRY(kubernetes::read_credentials(options.kubeconfig));

  // Declared before the servers, whose threads use them, but made after: a second agent must fail on the
  // sockets before it touches a driver.
  std::unique_ptr<Agent> agent;
  std::unique_ptr<batch::GrantRoutes> grants;
  std::optional<Routes> routes;
  auto control = http::Server::on_unix(node.socket_path());
  GPUTEND_TRY(control);
  auto web = http::Server::on_tcp(listen_address(options, *config));
  GPUTEND_TRY(web);
  WebConfigWatcher web_config(options.web_config_file, *web);
  GPUTEND_TRY(web_config.load());

  if (!node.simulate.empty())
    log::warn("this node is SIMULATED ({}): no real GPU is being read", node.simulate);
  auto made = make_agent(node, *config, Lifetime::kService);
  GPUTEND_TRY(made);
  agent = std::move(*made);
  const auto exposition = std::make_shared<metrics::Exposition>(config->metrics);
  routes.emplace(make_routes(*agent, node, exposition));
  agent->run_until_settled(Clock::now() + kWaitForFirstSample);
  GPUTEND_TRY(check_pools(*agent->snapshot(), node));
  for (const auto& [path, page] : web::page_routes(*agent, config->metrics.host_name))
    routes->add(path, page);
  add_batch_pages(*routes, *agent, node);
  grants = add_grant_routes(*routes, *agent, node, *config);
  const auto answer = [&routes](const http::Request& request) { return routes->answer(request); };
  control->start(answer);
  web->start(answer);
  web_config.watch(*agent);

  NodeAccess access{*name, options.kubeconfig};
  if (options.kubernetes)
    access.watch = std::make_shared<kubernetes::NodeWatch>(access.kubeconfig, access.name);
  kubernetes::OperatorToolkit toolkit(node.host_path());
  std::optional<kubernetes::GpuOperatorWatch> gpu_operator;
  if (options.kubernetes) gpu_operator.emplace(*agent, access, toolkit);
  Services services(*agent, node,
                    options.kubernetes && !options.metrics_only ? std::optional(access) : std::nullopt,
                    toolkit, *config);
  ConfigWatcher watcher(node, stamp, *agent, [&](const Config& next) {
    agent->configure(next.interval, next.health, next.placement, next.tests);
    exposition->configure(next.metrics);
    services.configure(next);
    grants->configure(next.batch, job_places(node, next));
  });
  log::info("gputend {} is serving on {}://{} and {}", GPUTEND_VERSION, web_config.scheme(), web->address(),
            control->address());
  // So that `systemctl start` fails where we do, and what is ordered after us finds the sockets.
  tell_systemd("READY=1");
  agent->expire_snapshots();
  Worker watchdog;
  feed_watchdog(watchdog, *agent);
  while (true) {
    agent->run_until_readable(signals.get());
    signalfd_siginfo signal{};
    if (::read(signals.get(), &signal, sizeof signal) < 0 || signal.ssi_signo != SIGHUP) break;
    watcher.reload();
    web_config.reload();
  }
  agent->stop();
  log::info("stopping");
  return 0;
}

}  // namespace gputend

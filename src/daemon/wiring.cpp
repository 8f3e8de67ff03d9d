#include "daemon/wiring.h"

#include <cerrno>

#include "base/environment.h"
#include "base/process.h"
#include "config/dcgm_config.h"
#include "daemon/capture_page.h"
#include "sources/captured/capture_source.h"
#include "sources/captured/captured_driver.h"
#include "sources/child_source.h"
#include "sources/declared/declared_source.h"
#include "sources/host/live_host.h"
#include "sources/inline_source.h"
#include "sources/kernel_log/kernel_log.h"
#include "sources/kernel_log/saved_log.h"
#include "sources/simulated/simulated_driver.h"

namespace gputend {
namespace {

Origin origin_of(const NodeOptions& options) {
  if (!options.simulate.empty()) return Origin::kSimulated;
  return options.from.empty() ? Origin::kHardware : Origin::kCaptured;
}

// Read once, since a pipe cannot be read again.
const Result<SavedNode>& saved_node(const NodeOptions& options) {
  static const auto saved = [&]() -> Result<SavedNode> {
    if (std::ranges::count(options.from, "-") + (options.kernel_log == "-" ? 1 : 0) > 1)
      return fail("only one file can be standard input");
    return read_saved_node({options.from.begin(), options.from.end()});
  }();
  return saved;
}

Result<Agent::Parts> make_parts(const NodeOptions& options, Duration interval) {
  Agent::Parts parts{.topology_source = {.host_root = options.host_path()}};
  auto& sources = parts.sources;
  const auto always = [](Machine machine) {
    return [machine = std::move(machine)](const auto&) { return machine; };
  };
  switch (origin_of(options)) {
    case Origin::kSimulated: {
      auto simulation = simulate(options.simulate);
      GPUTEND_TRY(simulation);
      sources.push_back(
          std::make_unique<InlineSource>(simulation->vendor, std::move(simulation->driver), interval));
      parts.topology_source.survey = always(std::move(simulation->machine));
      parts.host = std::make_unique<FixedPorts>(PortListing{.ports = std::move(simulation->ports)});
      break;
    }
    case Origin::kCaptured: {
      const auto& saved = saved_node(options);
      GPUTEND_TRY(saved);
      if (saved->capture) sources = sources_of(*saved->capture, interval);
      for (const auto& [vendor, make_driver] : saved->drivers)
        sources.push_back(std::make_unique<InlineSource>(vendor, make_driver(), interval));
      parts.topology_source = {.survey = always(saved->machine)};
      if (saved->capture) parts.host = host_of(*saved->capture);
      if (!saved->capture) parts.kernel_log = log_of(saved->events);
      return parts;
    }
    case Origin::kHardware:
      for (const auto vendor : gpu_vendors()) {
        auto command = options.own_command;
        command.insert(command.end(),
                       {"read-driver", std::string(name_of(vendor)), "--host-root", options.host_path()});
        if (!options.driver_root.empty())
          command.insert(command.end(), {"--driver-root", options.driver_root});
        sources.push_back(std::make_unique<ChildSource>(vendor, command, interval, options.host_path()));
      }
      parts.topology_source.survey = std::bind_front(survey_sysfs, options.host_path());
      parts.host = std::make_unique<LiveHost>(options.host_path(), options.own_command);
      break;
  }
  sources.push_back(std::make_unique<DeclaredSource>(options.host_path(), interval));
  return parts;
}

// Empty where nothing is remembered.
Path state_file(const NodeOptions& options, Lifetime lifetime) {
  const bool service = lifetime == Lifetime::kService;
  if (!options.from.empty()) return {};
  if (!options.simulate.empty())
    return service ? options.state_path() / ("simulated-" + lower(options.simulate) + ".db") : "";
  // Someone looking at another machine's tree does not want this machine's faults applied to it.
  if (!service && !options.host_root.empty() && options.state_dir.empty()) return {};
  return options.state_path() / "state.db";
}

Result<> open_job_archive(const NodeOptions& options, Agent::Parts& parts) {
  const auto file = options.state_file(kJobsFile);
  if (file.empty()) return {};
  JobStore store(file, {});
  auto remembered = store.load();
  GPUTEND_TRY(remembered);
  parts.jobs = std::move(*remembered);
  parts.job_archive.emplace(std::move(store));
  return {};
}

bool has_captured_settings(const NodeOptions& options) {
  const auto* const capture = replayed_capture(options);
  return capture != nullptr && capture->settings && options.config.empty() &&
         options.nvidia_plugin_config.empty();
}

}  // namespace

const Capture* replayed_capture(const NodeOptions& options) {
  if (origin_of(options) != Origin::kCaptured) return nullptr;
  const auto& saved = saved_node(options);
  return saved && saved->capture ? &*saved->capture : nullptr;
}

Result<Config> read_config(const NodeOptions& options) {
  auto config = options.nvidia_plugin_config.empty()
                    ? Config{}
                    : load_nvidia_plugin_config(options.nvidia_plugin_config);
  GPUTEND_TRY(config);
  GPUTEND_TRY(apply_nvidia_environment(*config));
  if (options.dcgm) GPUTEND_TRY(apply_dcgm_options(*options.dcgm, *config));
  config->metrics.host_name = options.node_name.empty()
                                  ? environment("DS_NODE_NAME", environment("NODE_NAME", host_name()))
                                  : options.node_name;
  if (!options.config.empty() || present(options.config_path()))
    config = load_config(options.config_path(), *config);
  GPUTEND_TRY(config);
  if (!options.amd_metrics_config.empty()) GPUTEND_TRY(apply_amd_config(options.amd_metrics_config, *config));
  if (has_captured_settings(options)) {
    config->health = replayed_capture(options)->settings->health;
    config->placement = replayed_capture(options)->settings->placement;
  }
  return config;
}

NodeOptions with_driver_root(NodeOptions options, const Config& config) {
  if (options.driver_root.empty() && !config.driver_root.empty() && config.driver_root != "/")
    options.driver_root = under(options.host_path(), config.driver_root);
  return options;
}

gpu_test::Launcher test_launcher(const NodeOptions& options, const Config& config) {
  gpu_test::Launcher launcher{.command = options.own_command, .patience = 4 * config.health.hang_timeout};
  launcher.command.insert(launcher.command.end(), {"test-gpu", "--host-root", options.host_path()});
  if (const auto root = with_driver_root(options, config).driver_root; !root.empty())
    launcher.command.insert(launcher.command.end(), {"--driver-root", root});
  return launcher;
}

actions::StepRunner::Settings step_settings(const NodeOptions& options, const Config& config) {
  const auto rooted = with_driver_root(options, config);
  actions::StepRunner::Settings settings{
      .actions = config.actions,
      .launcher = test_launcher(options, config),
      .tools = {options.own_command, options.host_path(), rooted.driver_roots()},
      .node_name = config.metrics.host_name};
  settings.launcher.link_lock = options.socket_path().parent_path() / "test.lock";
  settings.tools.reset_lock = options.state_file("reset.lock");
  return settings;
}

Result<> check_pools(const Snapshot& snapshot, const NodeOptions& options) {
  const auto& conflicts = snapshot.catalog->conflicts;
  if (snapshot.origin == Origin::kHardware || conflicts.empty() || has_captured_settings(options)) return {};
  return fail("the pools do not fit this machine: {}", join(conflicts, "; "));
}

Result<std::unique_ptr<Agent>> make_agent(const NodeOptions& options, const Config& config,
                                          Lifetime lifetime) {
  if (!options.kernel_log.empty() && options.kernel_log != "-" && !present(options.kernel_log))
    return fail_system(errno, "cannot open {}", options.kernel_log);
  auto parts = make_parts(with_driver_root(options, config), config.interval);
  GPUTEND_TRY(parts);

  std::optional<Store> store;
  Result<StoredState> remembered;
  if (const auto file = state_file(options, lifetime); !file.empty()) {
    if (lifetime == Lifetime::kService) GPUTEND_TRY(store.emplace(file).lock());
    remembered = store ? store->load() : Store::read_only(file);
  }
  // The kernel is the same inside a container, whose host mount may have no /proc.
  auto boot_id = Directory(options.host_path()).text("proc/sys/kernel/random/boot_id");
  if (boot_id.empty()) boot_id = Directory("/proc").text("sys/kernel/random/boot_id");

  const auto* const capture = replayed_capture(options);
  if (capture != nullptr) remembered = state_of(*capture, boot_id, wall_now());

  // A capture has the faults that its node had waited for, and its replay must agree with that node.
  const NodeSettings settings{
      .origin = origin_of(options),
      .boot_id = boot_id,
      .interval = config.interval,
      .policy = config.health,
      // Only the service starts tests by itself.
      .tests =
          lifetime == Lifetime::kService ? config.tests : TestSettings{.durations = config.tests.durations},
      .single_sample = capture == nullptr && (lifetime == Lifetime::kOneShot || !options.from.empty()),
      .follows_kubelet = options.follows_kubelet,
      .writes_history = lifetime == Lifetime::kService,
      .has_host_source = parts->host != nullptr};
  // What could not be read must not be overwritten.
  if (!remembered) store.reset();
  const auto state = remembered.value_or(StoredState{});
  if (store) parts->store.emplace(std::move(*store));
  const auto& cursor = state.events.log_cursor;
  if (!options.kernel_log.empty()) {
    // Where an agent has followed a file, what it has dealt with is not judged again.
    const bool follow =
        lifetime == Lifetime::kService || (cursor.starts_with("file-") && options.kernel_log != "-");
    auto log = open_log(options.kernel_log, follow, boot_id, cursor);
    GPUTEND_TRY(log);
    parts->kernel_log = std::move(*log);
  } else if (!options.pretend()) {
    parts->kernel_log = std::make_unique<KernelLog>(options.host_path() / "dev/kmsg", boot_id, cursor);
  }
  if (origin_of(options) != Origin::kCaptured) parts->node_name = config.metrics.host_name;
  const auto jobs = lifetime == Lifetime::kService ? open_job_archive(options, *parts) : Result<>();
  auto agent = std::make_unique<Agent>(settings, config.placement, std::move(*parts), state);
  if (!jobs)
    agent->report_problem("jobs", jobs.error().message + "; no records of jobs are kept until a restart");
  if (!remembered)
    agent->report_problem("state", remembered.error().message +
                                       "; running without it, so nothing is remembered until a restart");
  if (capture != nullptr) {
    agent->report_kubelet(
        {.outcome = KubeletReport::Outcome::kAnswered, .workloads = workloads_of(*capture)});
    for (const auto& [part, message] : capture->problems) agent->report_problem(part, message);
  }

  return agent;
}

Routes make_routes(Agent& agent, const NodeOptions& options,
                   const std::shared_ptr<metrics::Exposition>& exposition) {
  Routes routes(agent);
  routes.add("/metrics", [&agent, exposition, capture = replayed_capture(options)]() -> http::Response {
    return {.content_type = metrics::kContentType,
            .body = exposition->text(with_captured_counters(agent.snapshot(), capture))};
  });
  routes.add_for_local_users(kCapturePath, [&agent, options](const http::Request&) -> http::Response {
    const auto page = capture_page(agent, options);
    if (!page) return {.status = 503, .body = page.error().message + "\n"};
    return {.content_type = "application/json", .body = *page};
  });
  return routes;
}

}  // namespace gputend

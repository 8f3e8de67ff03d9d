#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <malloc.h>

#include <csignal>
#include <functional>
#include <memory>

#include "base/environment.h"
#include "base/process.h"
#include "base/text.h"
#include "base/url.h"
#include "cli/batch_commands.h"
#include "cli/commands.h"
#include "cli/fleet.h"
#include "cli/grammar.h"
#include "cli/invocation.h"
#include "cli/maintenance_commands.h"
#include "config/dcgm_config.h"
#include "daemon/serve.h"
#include "sources/host/port_reader.h"
#include "sources/simulated/simulated_driver.h"

// The command line's grammar, and the only file that includes CLI11.
namespace gputend::cli {
namespace {

// CLI11 would read 010 as octal, and an empty value as 0.
CLI::Option* add_number(CLI::App& command, const char* flag, const char* kind, const char* help,
                        std::pair<int, int> range, const std::function<void(int)>& set) {
  const auto read = [=](const std::string& text) {
    const auto value = parse_integer<int>(text);
    if (!value || *value < range.first || *value > range.second)
      throw CLI::ValidationError(
          flag, fmt::format("expected a whole number from {} to {}", range.first, range.second));
    set(*value);
  };
  return command.add_option_function<std::string>(flag, read, help)->option_text(kind);
}

// Adds an option for which an empty value differs from none.
void add_optional(CLI::App& command, const char* flag, const char* kind, std::optional<std::string>& value,
                  const char* help) {
  command.add_option_function<std::string>(
             flag, [&value](const std::string& text) { value = text; }, help)
      ->option_text(kind);
}

// No such file exists, so the command would quietly read this machine instead.
Result<> check_socket(const std::string& socket) {
  const bool is_address = Url::parse(socket) || (contains(socket, ":") && HostPort::parse(socket, "")) ||
                          (socket.starts_with(':') && parse_integer(socket.substr(1)));
  if (is_address && !present(socket))
    return fail("--socket is the path of a file, not \"{}\"; `gputend fleet HOST:PORT` asks another machine",
                socket);
  return {};
}

class CommandLine {
 public:
  explicit CommandLine(int argc) {
    node_.own_command = own_command(argc);
    // Not through CLI11, which applies the variables of every command, and over the chosen one's flags.
    node_.socket = client_.socket = environment("GPUTEND_SOCKET");
    app_->set_version_flag("--version", "gputend " GPUTEND_VERSION);
    app_->require_subcommand(0, 1);
    app_->option_defaults()->take_last();
    add_serve();
    add_report("status", "Show the GPUs, their health and their faults", [&] {
      return watch_ ? watch(node_, json_) : status(node_, json_);
    }).add_flag("--watch", watch_, "Every second, with processes and events, until interrupted");
    add("check", "Print one line; exit 0 if all GPUs are usable, 1 if some are not, 2 if it cannot tell",
        [&] { return check(node_); });
    add("expect", "Print this node as an `expect:` block, for the nodes that should be like it",
        [&] { return expect(node_); });
    add_dcgm_options(add("metrics", "Print one Prometheus scrape", [&] { return metrics(node_); }));
    add_inject();
    add_changes();
    add_report("events", "Show Xids and other events, merged", [&] { return events(node_, json_); });
    add_history();
    add_maintenance();
    add_placement();
    add_doctor();
    add_capture();
    add_run();
    add_jobs();
    add_fleet();
    add_kubernetes();
    add_gridengine();
    add_slurm();
    add_metricsclient();
    add_internal();
  }

  Result<int> run(Words words) {
    // Two hidden commands whose arguments are a command line. `parse` checks one and runs nothing.
    const auto first = words.empty() ? "" : words.front();
    if (first == "complete" || first == "parse") words.erase(words.begin());
    if (first == "complete") return complete(grammar_of(*app_), words);
    // Another program's words are not for CLI11, which would split "[a,b]".
    const auto dashes = std::ranges::find(words, "--");
    if (dashes != words.end() && (words.front() == "run" || words.front() == "gridengine")) {
      other_program_.assign(dashes + 1, words.end());
      words.erase(dashes, words.end());
    }
    if (!words.empty() && words.front() == "help") {
      words.erase(words.begin());
      words.emplace_back("--help");
    }
    if (!words.empty() && !words.front().starts_with('-')) GPUTEND_TRY(check_command_name(words.front()));
    words = in_our_spelling(std::move(words));
    std::ranges::reverse(words);
    try {
      app_->parse(words);
    } catch (const CLI::Success& request) {
      return app_->exit(request);
    } catch (const CLI::ParseError& error) {
      if (first == "run" && dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr)
        return fail("{}; put -- before the command, as in: gputend run --gpus 2 -- python train.py",
                    error.what());
      return fail("{}; see --help", error.what());
    }
    if (!chosen_) return fail("a command is needed; see --help");
    GPUTEND_TRY(check_socket(node_.socket));
    // The agent and its readers run for months, and the grammar takes half a MiB in each.
    app_.reset();
    ::malloc_trim(0);
    return first == "parse" ? 0 : chosen_();
  }

 private:
  using Command = std::function<Result<int>()>;

  Result<> check_command_name(const std::string& word) {
    std::vector<std::string> names;
    for (const auto* command : app_->get_subcommands({})) {
      if (command->get_name() == word) return {};
      if (!command->get_group().empty()) names.push_back(command->get_name());
    }
    return fail("there is no command \"{}\"{}; see --help", word, suggest(word, names));
  }

  CLI::App& add_plain(const std::string& name, const std::string& help, Command command) {
    const auto space = name.find(' ');
    auto* parent = space == std::string::npos ? app_.get() : app_->get_subcommand(name.substr(0, space));
    return *parent->add_subcommand(name.substr(space + 1), help)
                ->callback([this, command = std::move(command)] { chosen_ = command; });
  }

  CLI::App& add(const std::string& name, const std::string& help, Command command) {
    auto& sub = add_plain(name, help, std::move(command));
    const auto option = [&](const char* flag, auto& value, const char* kind, const std::string& text) {
      return sub.add_option(flag, value, text)->option_text(kind)->group("Where the GPUs are");
    };
    option("--socket", node_.socket, "PATH",
           "The agent's control socket [$GPUTEND_SOCKET, /run/gputend/control.sock]");
    option("--state-dir", node_.state_dir, "DIR", "Where faults are remembered [/var/lib/gputend]");
    option("--config", node_.config, "FILE", "The configuration file [/etc/gputend/config.yaml]");
    option("--amd-metrics-config", node_.amd_metrics_config, "FILE", "The config.json of AMD's exporter");
    option("--nvidia-plugin-config,--config-file", node_.nvidia_plugin_config, "FILE",
           "The configuration file of NVIDIA's device plugin");
    option("--kernel-log", node_.kernel_log, "FILE",
           "Saved dmesg or journal text, instead of /dev/kmsg; may be gzipped, or - for stdin");
    auto* host = option("--host-root", node_.host_root, "DIR", "Prefix for /sys, /proc and /dev")
                     ->check(CLI::ExistingDirectory);
    auto* driver = option("--driver-root", node_.driver_root, "DIR",
                          "Where NVIDIA's libraries are [/, then /run/nvidia/driver]");
    auto* from = option("--from", node_.from, "FILE",
                        "A capture, saved `nvidia-smi -q`, `-q -x` or `topo -m`, nvidia-bug-report.log or an "
                        "NCCL topology file; may be gzipped, - for stdin, and repeated")
                     ->take_all()
                     ->excludes(host, driver);
    option("--simulate", node_.simulate, "MACHINE", join(simulated_machines(), ", "))
        ->excludes(host, driver, from);
    return sub;
  }

  CLI::App& add_change(Verb verb, const std::string& help) {
    return add(std::string(name_of(verb)), help, [this, verb] {
      change_.verb = verb;
      return change(node_, change_);
    });
  }

  CLI::Option* add_gpu(CLI::App& command) {
    // Never empty: an unset variable in a script must not turn one GPU into all of them.
    return command
        .add_option_function<std::string>(
            "--gpu", [this](const std::string& gpu) { change_.gpu = gpu; },
            "An index, a UUID or a PCI address")
        ->option_text("GPU");
  }

  void add_changes() {
    auto& clear = add_change(Verb::kClear, "End a drill or, without one, acknowledge faults");
    add_optional(clear, "--rule", "RULE", change_.rule, "Only the faults of this rule");
    auto& what = *clear.add_option_group("Whose")->require_option(1);
    add_gpu(what);
    what.add_flag("--node")->description("The node's own, such as an NVSwitch's");
    auto& cordon = add_change(Verb::kCordon, "Withdraw a GPU until `uncordon`");
    add_gpu(cordon)->required();
    cordon.add_option("--reason", change_.reason, "Why, for whoever finds it")
        ->option_text("TEXT")
        ->required();
    add_gpu(add_change(Verb::kUncordon, "Undo `cordon`"))->required();
    add_gpu(add_change(Verb::kDetach,
                       "Withdraw and let go of one GPU, or of the drivers, for a reset or an upgrade"));
    add_gpu(add_change(Verb::kAttach, "Undo `detach`, for one GPU or for all"));
  }

  CLI::App& add_report(const std::string& name, const std::string& help, Command command) {
    auto& sub = add(name, help, std::move(command));
    sub.add_flag("--json", json_, "Print JSON");
    return sub;
  }

  void add_history() {
    auto& sub =
        add_report("history", "Show what has happened to each card: faults, cordons, clears and swaps",
                   [&] { return history(node_, history_, json_); });
    add_optional(sub, "--gpu", "GPU", history_.gpu, "Only this card, by its index, UUID or PCI address");
    add_optional(sub, "--serial", "SERIAL", history_.serial,
                 "Only the card with this serial number, which may have gone");
    add_optional(sub, "--since", "TIME", history_.since,
                 "Only the last 7d, say, or from a date such as 2026-01-31");
  }

  void add_maintenance() {
    auto& tester =
        add_report("test", "Test free GPUs; exit 0 if all pass, 1 if some fail, 2 if it cannot tell",
                   [&] { return test(node_, test_, json_); });
    add_optional(tester, "--gpu", "GPUS", test_.gpus, "Indices, UUIDs or PCI addresses, such as 0,2-3 [all]");
    tester.add_option("--level", test_.level, "quick, standard or burn-in [quick]")->option_text("LEVEL");
    tester.add_option("--duration", test_.duration, "How long it runs [12s, 2m or 1h, by its level]")
        ->option_text("TIME");
    tester.add_flag("--stop", test_.stop, "Stop the tests that are running instead");
    constexpr const char* kOneGpu = "An index, a UUID or a PCI address";
    auto& repairer = add_report("repair", "Reset a GPU, test it and return it; exit 1 if it is still out",
                                [&] { return repair(node_, repair_, json_); });
    repairer.add_option("--gpu", repair_.gpu, kOneGpu)->option_text("GPU")->required();
    auto* dry_run = repairer.add_flag("--dry-run", repair_.dry_run, "Only show the steps");
    repairer.add_flag("--stop", repair_.stop, "Stop a repair that is waiting instead")->excludes(dry_run);
    auto& reporter = add("report", "Write the evidence that a vendor asks for with a returned card",
                         [&] { return report(node_, gpu_, output_); });
    reporter.add_option("--gpu", gpu_, kOneGpu)->option_text("GPU")->required();
    reporter.add_option("--output", output_, "Where to write it, or - for stdout")
        ->option_text("FILE")
        ->required();
  }

  void add_maintenance_children() {
    auto& child = *add("test-gpu", "The child process of a test", [&] {
                     return test_gpu(node_, test_child_);
                   }).group("");
    for (const auto& [flag, value] : {std::pair("--vendor", &test_child_.vendor),
                                      {"--target", &test_child_.target},
                                      {"--level", &test_child_.level},
                                      {"--duration", &test_child_.duration},
                                      {"--patience", &test_child_.patience},
                                      {"--link-lock", &test_child_.link_lock},
                                      {"--cpus", &test_child_.cpus}})
      child.add_option(flag, *value);
    child.add_flag("--shares-gpu", test_child_.shares_gpu);
    child.add_option("--pci", test_child_.addresses)->take_all();
    auto& settings = *add("gpu-settings", "The agent's child process", [&] {
                        return apply_gpu_settings(node_, gpu_, mode_);
                      }).group("");
    settings.add_option("pci", gpu_)->required();
    settings.add_option("settings", mode_);
    add("reset-amdgpu", "The agent's child process", [&] { return reset_amdgpu(node_, gpu_); })
        .group("")
        ->add_option("pci", gpu_)
        ->required();
    // Earlier charts call it as `add-vectors 0`.
    for (const char* name : {"test-visible-gpu", "add-vectors"})
      add(name, "The pod of `helm test`", [&] { return test_visible_gpu(node_); }).group("")->allow_extras();
  }

  void add_placement() {
    constexpr std::pair kCounts(1, 100'000);
    add_report("topo", "Draw how the GPUs, CPUs and NICs are joined", [&] { return topo(node_, json_); });
    auto& choose = add_report("place", "Say which GPUs a request would get, and why; exit 1 if none",
                              [&] { return place(node_, place_, json_); });
    add_number(choose, "--count", "N", "How many GPUs, partitions or replicas", kCounts, [&](int count) {
      place_.count = count;
    })->required();
    add_optional(choose, "--free", "LIST", place_.free,
                 "The GPUs to choose from, such as 0,1,6-7 [those that nobody holds]");
    choose.add_option("--include", place_.include, "GPUs that must be among them")->option_text("LIST");
    choose.add_option("--resource", place_.resource, "The resource [the first that can serve it]")
        ->option_text("NAME");
    auto& fit = add_report("shapes", "List the CPU and GPU counts with which a pod stays NUMA-aligned",
                           [&] { return shapes(node_, shapes_, json_); });
    add_number(fit, "--count", "N", "Print only the YAML of a pod with so many GPUs", kCounts,
               [&](int count) { shapes_.count = count; });
    fit.add_option("--resource", shapes_.resource, "Only this resource")->option_text("NAME");
    add_optional(fit, "--reserved-cpus", "LIST", shapes_.reserved_cpus,
                 "CPUs that pods cannot have [the kubelet's]");
  }

  void add_doctor() {
    auto& sub = add_report("doctor", "Check the node and say how to fix it; exit 1 if it has problems",
                           [&] { return diagnose(node_, doctor_, json_); });
    auto* compute = sub.add_flag("--compute", doctor_.compute, "Also run a short test on each free GPU");
    sub.add_option("--deadline", doctor_.deadline, "How long that may take [60s]")
        ->option_text("TIME")
        ->needs(compute);
    // For the bundle's hardware-check, which wants readings under load.
    sub.add_option("--load-seconds", doctor_.load_seconds)
        ->check(CLI::Range(0, 600))
        ->needs(compute)
        ->group("");
    sub.add_option("--kubelet-config", doctor_.kubelet_config,
                   "The kubelet's configuration [the running kubelet's]")
        ->option_text("FILE");
  }

  void add_capture() {
    add("capture", "Write one file that replays this node through --from",
        [&] { return capture(node_, output_); })
        .add_option("--output", output_, "Where to write it")
        ->option_text("FILE")
        ->required();
  }

  void add_kubernetes() {
    app_->add_subcommand("kubernetes", "Objects for a cluster, and their removal")->require_subcommand(1);
    add("kubernetes dra", "Print the DeviceClasses, claim templates and admission policy of the DRA pools",
        [&] { return kubernetes_dra(node_, dra_); })
        .add_option("--namespace", dra_.claim_namespace, "Of the claim templates [kubectl's]")
        ->option_text("NAME");
    auto& sub =
        add_plain("kubernetes cleanup", "Remove what gputend wrote to the cluster; stop the agents first",
                  [&] { return kubernetes_cleanup(cleanup_); });
    sub.add_option("--kubeconfig", cleanup_.kubeconfig, "API credentials [the pod's service account]")
        ->option_text("FILE");
    sub.add_option("--node-name", cleanup_.node_name, "Only this Node [all]")->option_text("NAME");
    sub.add_option("--release", cleanup_.release, "Leave the Nodes whose agent has another $GPUTEND_RELEASE")
        ->option_text("NAME");
    sub.add_option("--lease-namespace", cleanup_.lease_namespace, "Also remove the Leases of `actions` there")
        ->option_text("NAME");
  }

  void add_run() {
    auto& sub = add("run", "Wait for GPUs, and run on them the command after --",
                    [&] { return run_with_gpus(node_, run_, other_program_); });
    add_number(sub, "--gpus", "N", "How many [1]", {1, 100'000}, [&](int count) { run_.gpus = count; });
    sub.add_option("--resource", run_.resource, "The pool [the first that can serve it]")
        ->option_text("NAME");
    sub.add_option("--model", run_.model, "Only this model, such as A100 or \"*RTX*\"")->option_text("NAME");
    add_optional(sub, "--min-memory", "SIZE", run_.min_memory,
                 "Only GPUs that have so much memory, such as 40GB");
    sub.add_option("--timeout", run_.timeout, "Exit 124 after waiting so long [never]")->option_text("TIME");
    sub.add_flag("--no-bind", run_.no_binding, "Do not bind the command to the GPUs' CPUs");
    sub.add_flag("--quiet", run_.quiet, "Say nothing but errors");
    add("release", "End a job's grant at once, without ending the job", [&] { return release(node_, job_); })
        .add_option("job", job_, "As `status` shows it")
        ->required();
  }

  void add_jobs() {
    add("cancel", "End a waiting or running job of `run`", [&] { return cancel(node_, plain_job_id(job_)); })
        .add_option("job", job_, "As `jobs` shows it")
        ->required();
    auto& sub = add_report("jobs", "Show how each job and pod used its GPUs, and which faults hit it",
                           [&] { return jobs(node_, jobs_, json_); });
    add_optional(sub, "--job", "ID", jobs_.job,
                 "Only this job, or this namespace/pod, with its faults in full");
    add_optional(sub, "--user", "NAME", jobs_.user, "Only this user's jobs, or this namespace's pods");
    add_optional(sub, "--since", "TIME", jobs_.since,
                 "All that ran in the last 7d, say, or from a date such as 2026-01-31");
  }

  void add_fleet() {
    auto& sub = add_plain("fleet", "Show many nodes in one table, the worst first; exit as `check`",
                          [&] { return show_fleet(fleet_, watch_, json_); });
    const auto option = [&](const char* flag, std::string& value, const char* kind, const char* help) {
      return sub.add_option(flag, value, help)->option_text(kind);
    };
    auto* hosts =
        sub.add_option("host", fleet_.hosts, "HOST, HOST:PORT or a URL; the port is 9400 by default")
            ->take_all();
    auto* file = option("--hosts", fleet_.hosts_file, "FILE", "A list of them, or - for stdin");
    auto* cluster = sub.add_flag("--kubernetes", fleet_.kubernetes, "The agents of the Helm chart")
                        ->excludes(hosts, file);
    option("--kubeconfig", fleet_.kubeconfig, "FILE", "API credentials [$KUBECONFIG, ~/.kube/config]")
        ->needs(cluster);
    option("--namespace", fleet_.pod_namespace, "NAME", "Of the agents' pods [all]")->needs(cluster);
    option("--timeout", fleet_.timeout, "TIME", "How long all of them may take [5s]");
    sub.add_flag("--watch", watch_, "Every five seconds, until interrupted");
    sub.add_flag("--json", json_, "Print JSON");
    sub.add_flag("--tls", fleet_.tls, "Use TLS; the next four options imply it");
    option("--ca-file", fleet_.ca_file, "FILE",
           "Who signed the agents' certificates [the system's authorities]");
    option("--server-name", fleet_.server_name, "NAME", "The name in those certificates [each host's]");
    auto* certificate = option("--cert-file", fleet_.cert_file, "FILE", "Our own certificate");
    certificate->needs(option("--key-file", fleet_.key_file, "FILE", "Its key")->needs(certificate));
    auto* user = option("--user", fleet_.user, "NAME", "Log in as this user");
    option("--password-file", fleet_.password_file, "FILE", "The user's password [$GPUTEND_PASSWORD]")
        ->needs(user);
  }

  void add_gridengine() {
    app_->add_subcommand("gridengine", "Grid Engine's load sensor, hooks and set-up")->require_subcommand(1);
    add("gridengine sensor", "The load sensor; also run as gputend-sensor", [&] {
      return gridengine_sensor(node_, once_);
    }).add_flag("--once", once_, "Print one report");
    auto& setup = add("gridengine setup", "Print what the cell lacks for this host", [&] {
      return remove_ ? gridengine_removal(node_, apply_) : gridengine_setup(node_, prolog_.wait, apply_);
    });
    setup.add_flag("--apply", apply_, "And make it so");
    setup.add_flag("--remove", remove_, "Plan to take gputend's hooks and sensor away instead");
    auto& prolog = add("gridengine prolog", "Grant the job's GPUs, after the site's hook that follows --",
                       [&] { return gridengine_prolog(node_, prolog_, other_program_); });
    prolog.add_flag("--per-slot", prolog_.per_slot, "The consumable is counted for each slot");
    prolog.add_flag("--rsmap", prolog_.rsmap, "The consumable is an RSMAP, which chooses the GPUs");
    for (auto* sub : {&setup, &prolog})
      sub->add_option("--wait", prolog_.wait, "How long the prolog tries before it requeues [20s]")
          ->option_text("TIME");
    add("gridengine epilog", "Release them, after the site's hook that follows --",
        [&] { return gridengine_epilog(node_, other_program_); });
  }

  void add_slurm() {
    app_->add_subcommand("slurm", "Slurm's gres.conf and hooks")->require_subcommand(1);
    auto& gres = add("slurm gres", "Print gres.conf", [&] { return slurm_gres(node_, gres_conf_); });
    add_optional(gres, "--output", "FILE", gres_conf_,
                 "Replace this file instead, or leave it as it is on an error");
    add("slurm health", "Drain or undrain the node; also run as gputend-slurm-health",
        [&] { return slurm_health(node_); });
    add("slurm prolog", "Record the job, or requeue it if a GPU is bad; also run as gputend-slurm-prolog",
        [&] { return slurm_prolog(node_); });
    add("slurm epilog", "Forget it, and drain if a GPU is bad; also run as gputend-slurm-epilog",
        [&] { return slurm_epilog(node_); });
  }

  void add_metricsclient() {
    auto& sub = add_plain("metricsclient", "AMD's health and drill tool; also run by that name",
                          [&] { return metricsclient(client_); });
    sub.add_option("verb", client_.verb, "list or get")->check(CLI::IsMember({"list", "get"}));
    sub.add_option("--id", client_.id, "The GPU to get [1]")->option_text("ID");
    sub.add_option("--socket", client_.socket, "The control socket, or AMD's")->option_text("PATH");
    sub.add_option("--ecc-file-path", client_.ecc_file, "Inject the errors in this JSON file")
        ->option_text("FILE");
    sub.add_flag("--json", client_.json, "Print JSON");
  }

  void add_dcgm_options(CLI::App& command) {
    command.preparse_callback([this](std::size_t) { node_.dcgm.emplace(); });
    for (const auto& option : dcgm_options()) {
      const auto keep = [this, &option](const std::string& text) {
        node_.dcgm.value()[option.variable] = text;
      };
      auto* const added =
          option.value_name != nullptr
              ? command.add_option_function<std::string>(option.flags, keep, option.help)
                    ->option_text(option.value_name)
              : command.add_flag_function(
                    option.flags, [keep](std::int64_t on) { keep(on > 0 ? "true" : "false"); }, option.help);
      added->group(*option.help != '\0' ? "As dcgm-exporter's" : "");
    }
  }

  void add_serve() {
    auto& sub = add("serve", "Run the agent", [&] { return serve(node_, serve_); });
    sub.add_option("--listen", serve_.listen, "Where to serve HTTP [:9400]")->option_text("HOST:PORT");
    sub.add_option("--web-config-file,--web.config.file", serve_.web_config_file,
                   "TLS and passwords, in Prometheus's format")
        ->option_text("FILE")
        ->envname("DCGM_EXPORTER_WEB_CONFIG_FILE");
    auto* kubernetes =
        sub.add_flag("--kubernetes", serve_.kubernetes, "Be the device plugin, and label the Node");
    sub.add_flag("--metrics-only", serve_.metrics_only,
                 "Name the pods that hold GPUs, and change nothing in the cluster");
    add_dcgm_options(sub);
    sub.add_option("--node-name", serve_.node_name, "This Node [$NODE_NAME, then the host name]")
        ->option_text("NAME");
    sub.add_option("--kubeconfig", serve_.kubeconfig, "API credentials [the pod's service account]")
        ->option_text("FILE")
        ->needs(kubernetes);
  }

  void add_inject() {
    auto& sub = add_change(Verb::kInject, "Pretend a fault, as a drill, until `clear`");
    auto* const gpu = add_gpu(sub);
    auto& what = *sub.add_option_group("What to pretend")->require_option(1, 0);
    auto& drill = change_.drill;
    add_number(what, "--ecc", "COUNT", "Uncorrectable ECC errors; 0 undoes it", {0, 1'000'000'000},
               [&](int count) { drill.ecc[EccBlock::kUmc] = static_cast<unsigned>(count); });
    add_number(what, "--xid", "CODE", "An Xid", {1, 999}, [&](int code) { drill.xid = code; });
    add_number(what, "--temperature", "C", "A core temperature", {0, 200},
               [&](int celsius) { drill.temperature = celsius; });
    what.add_flag("--lost", drill.lost, "The GPU has fallen off the bus");
    what.add_flag("--corrupt", drill.corrupt, "The GPU's tests find wrong data");
    what.add_flag("--hang", drill.hang, "The GPU has stopped answering");
    what.add_flag("--slow", drill.slow, "The GPU's clock is far below the others'");
    for (auto* option : what.get_options()) {
      if (option != what.get_help_ptr()) option->needs(gpu);
    }
    what.add_option_function<std::string>(
            "--port", [this](const std::string& port) { change_.port = port; },
            "Instead of a GPU: this RDMA port is down")
        ->option_text("NAME")
        ->excludes(gpu);
    what.add_flag("--host-memory", change_.host_memory,
                  "Instead of a GPU: an uncorrected error in the host's memory")
        ->excludes(gpu);
  }

  void add_internal() {
    auto& reader = *add("read-driver", "The agent's child process", [&] {
                      return read_driver(node_, reader_);
                    }).group("");
    reader.add_option("vendor", reader_.vendor)->required();
    reader.add_option("--interval-ms", reader_.interval_ms)->required()->check(CLI::PositiveNumber);
    reader.add_option("--skip", reader_.skip)->take_all();
    add_maintenance_children();
    auto& mode = *add("compute-mode", "The agent's child process", [&] {
                    return compute_mode(node_, gpu_, mode_);
                  }).group("");
    mode.add_option("pci", gpu_)->required();
    mode.add_option("mode", mode_);
    auto& appender = *add_plain("append-as", "The child process of Slurm's epilog", [&] {
                        return append_as(words_.at(0), words_.at(1), words_.at(2));
                      }).group("");
    appender.add_option("user-file-line", words_)->expected(3)->required();
    auto& pages =
        *add_plain("reference", "Print a reference page", [&] { return reference(page_); }).group("");
    pages.add_option("page", page_, "metrics, dialects, rules or schema")->required();
    app_->add_subcommand("manual", "Print the man page")->group("")->callback([this] {
      chosen_ = [grammar = grammar_of(*app_)] { return manual(grammar); };
    });
  }

  std::unique_ptr<CLI::App> app_ = std::make_unique<CLI::App>(
      "gputend sees a node's GPUs, judges their health and hands out only the healthy ones.", "gputend");
  Command chosen_;
  NodeOptions node_;
  ServeOptions serve_;
  ReaderOptions reader_;
  MetricsClientOptions client_;
  HistoryOptions history_;
  TestOptions test_;
  RepairOptions repair_;
  TestChildOptions test_child_;
  PlaceOptions place_;
  ShapesOptions shapes_;
  DoctorOptions doctor_;
  DraOptions dra_;
  CleanupOptions cleanup_;
  RunOptions run_;
  JobsOptions jobs_;
  FleetOptions fleet_;
  PrologOptions prolog_;
  Words words_;
  std::optional<std::string> gres_conf_;
  Words other_program_;
  Change change_;
  std::string job_;
  std::string mode_;
  std::string gpu_;
  std::string page_;
  std::string output_;
  bool json_ = false;
  bool watch_ = false;
  bool once_ = false;
  bool apply_ = false;
  bool remove_ = false;
};

}  // namespace
}  // namespace gputend::cli

int main(int argc, char** argv) {
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));  // Were it ignored, our children would leave no status.
  // glibc would give threads heaps of their own, each of which grows to the most that it has ever held.
  ::mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): there is no other thread yet
  auto words = gputend::cli::command_named(argv[0]);
  words.insert(words.end(), argv + 1, argv + argc);
  // This process stays, and even a grammar that is freed leaves some of its pages behind.
  if (words.size() == 2 && words.front() == gputend::kReadPorts) gputend::run_port_reader(words.back());
  gputend::cli::guard_hook(words);
  const auto status = gputend::cli::CommandLine(argc).run(words);
  if (status) return *status;
  gputend::cli::report_error(words, status.error().message);
  return gputend::cli::status_of_an_error(words);
}

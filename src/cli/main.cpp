#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <cstdio>
#include <functional>

#include "base/process.h"
#include "base/text.h"
#include "cli/commands.h"
#include "sources/simulated/simulated_driver.h"

// The command line's grammar, and the only file that includes CLI11.
namespace gputend::cli {
namespace {

constexpr int kError = 2;

class CommandLine {
 public:
  explicit CommandLine(int argc) {
    node_.own_command = own_command(argc);
    app_.set_version_flag("--version", "gputend " GPUTEND_VERSION);
    app_.require_subcommand(0, 1);
    add_serve();
    auto& show =
        add("status", "Show the GPUs, their health and their faults", [&] { return status(node_, json_); });
    show.add_flag("--json", json_, "Print JSON");
    add("check", "Print one line; exit 0 if all GPUs are usable, 1 if some are not, 2 if it cannot tell",
        [&] { return check(node_); });
    add("metrics", "Print one Prometheus scrape", [&] { return metrics(node_); });
    add_inject();
    add_gpu(add("clear", "End a GPU's drill and acknowledge its faults", [&] { return clear(node_, gpu_); }));
    add_internal();
  }

  Result<int> run(int argc, char** argv) {
    if (argc > 1 && argv[1][0] != '-') GPUTEND_TRY(check_command_name(argv[1]));
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      return fail("{}; see --help", error.what());
    }
    if (!chosen_) return fail("a command is needed; see --help");
    return chosen_();
  }

 private:
  using Command = std::function<Result<int>()>;

  Result<> check_command_name(const std::string& word) {
    std::vector<std::string> names;
    for (const auto* command : app_.get_subcommands({})) names.push_back(command->get_name());
    if (std::ranges::find(names, word) != names.end()) return {};
    return fail("there is no command \"{}\"; the nearest is \"{}\"", word, nearest(word, names));
  }

  CLI::App& add_plain(const std::string& name, const std::string& help, Command command) {
    return *app_.add_subcommand(name, help)->callback([this, command = std::move(command)] {
      chosen_ = command;
    });
  }

  CLI::App& add(const std::string& name, const std::string& help, Command command) {
    auto& sub = add_plain(name, help, std::move(command));
    const auto option = [&](const char* flag, auto& value, const char* kind, const std::string& text) {
      return sub.add_option(flag, value, text)->option_text(kind)->group("Where the GPUs are");
    };
    option("--socket", node_.socket, "PATH", "The agent's control socket [/run/gputend/control.sock]")
        ->envname("GPUTEND_SOCKET");
    option("--state-dir", node_.state_dir, "DIR", "Where faults are remembered [/var/lib/gputend]");
    option("--config", node_.config, "FILE", "The configuration file [/etc/gputend/config.yaml]");
    auto* host = option("--host-root", node_.host_root, "DIR", "Prefix for /sys, /proc and /dev")
                     ->check(CLI::ExistingDirectory);
    auto* driver = option("--driver-root", node_.driver_root, "DIR",
                          "Where NVIDIA's libraries are [/, then /run/nvidia/driver]");
    auto* from = option("--from", node_.from, "FILE", "Saved `nvidia-smi -q -x` output; may be repeated")
                     ->excludes(host, driver);
    option("--simulate", node_.simulate, "MACHINE", join(simulated_machines(), ", "))
        ->excludes(host, driver, from);
    return sub;
  }

  void add_gpu(CLI::App& command) {
    command.add_option("--gpu", gpu_, "An index, a UUID or a PCI address")->option_text("GPU")->required();
  }

  void add_serve() {
    auto& sub = add("serve", "Run the agent", [&] { return serve(node_, serve_); });
    sub.add_option("--listen", serve_.listen, "Where to serve HTTP [:9400]")->option_text("HOST:PORT");
    auto* kubernetes =
        sub.add_flag("--kubernetes", serve_.kubernetes, "Be the device plugin, and label the Node");
    sub.add_option("--node-name", serve_.node_name, "This Node [$NODE_NAME, then the host name]")
        ->option_text("NAME")
        ->needs(kubernetes);
    sub.add_option("--kubeconfig", serve_.kubeconfig, "API credentials [the pod's service account]")
        ->option_text("FILE")
        ->needs(kubernetes);
  }

  void add_inject() {
    auto& sub = add("inject", "Pretend a fault, as a drill, until `clear`",
                    [&] { return inject(node_, gpu_, drill_); });
    add_gpu(sub);
    auto& what = *sub.add_option_group("What to pretend")->require_option(1, 0);
    what.add_option_function<unsigned>(
            "--ecc", [&](unsigned count) { drill_.ecc[EccBlock::kUmc] = count; },
            "Uncorrectable ECC errors; 0 undoes it")
        ->option_text("COUNT");
    what.add_option("--xid", drill_.xid, "An Xid")->option_text("CODE")->check(CLI::Range(1, 999));
    what.add_option("--temperature", drill_.temperature, "A core temperature")
        ->option_text("C")
        ->check(CLI::Range(0, 200));
    what.add_flag("--lost", drill_.lost, "The GPU has fallen off the bus");
    what.add_flag("--hang", drill_.hang, "The GPU has stopped answering");
  }

  void add_internal() {
    auto& reader = *add("read-driver", "The agent's child process", [&] {
                      return read_driver(node_, reader_);
                    }).group("");
    reader.add_option("vendor", reader_.vendor)->required();
    reader.add_option("--interval-ms", reader_.interval_ms)->required()->check(CLI::PositiveNumber);
    reader.add_option("--skip", reader_.skip);
    auto& pages =
        *add_plain("reference", "Print a reference page", [&] { return reference(page_); }).group("");
    pages.add_option("page", page_, "metrics or rules")->required();
  }

  CLI::App app_{"gputend sees a node's GPUs, judges their health and hands out only the healthy ones.",
                "gputend"};
  Command chosen_;
  NodeOptions node_;
  ServeOptions serve_;
  ReaderOptions reader_;
  Drill drill_;
  std::string gpu_;
  std::string page_;
  bool json_ = false;
};

}  // namespace
}  // namespace gputend::cli

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a bug or no memory throws
  const auto status = gputend::cli::CommandLine(argc).run(argc, argv);
  if (status) return *status;
  fmt::print(stderr, "gputend: {}\n", gputend::printable(status.error().message));
  return gputend::cli::kError;
}

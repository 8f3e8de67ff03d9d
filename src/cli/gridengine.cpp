#include <cstring>
#include <iostream>

#include "base/environment.h"
#include "base/process.h"
#include "batch/gridengine/consumable.h"
#include "batch/gridengine/job.h"
#include "batch/gridengine/own_paths.h"
#include "batch/gridengine/removal.h"
#include "batch/gridengine/sensor.h"
#include "batch/gridengine/setup.h"
#include "batch/paths.h"
#include "cli/ask.h"
#include "cli/batch_commands.h"
#include "http/client.h"

// Grid Engine's load sensor, and setting a cell up.
namespace gputend::cli {
namespace {

namespace gridengine = batch::gridengine;

// A frozen agent must not make the sensor hang, which Grid Engine would take for good health.
constexpr auto kLongestWaitForAgent = std::chrono::milliseconds(500);

Result<gridengine::Load> read_load(const NodeOptions& node) {
  const auto text = Asker(node).page(batch::kLoadPath);
  GPUTEND_TRY(text);
  return gridengine::decode_load(*text);
}

std::optional<gridengine::Load> load_from_agent(const Path& socket) {
  const auto reply = http::fetch(socket, {.target = batch::kLoadPath, .timeout = kLongestWaitForAgent});
  if (!reply || reply->status != 200) return std::nullopt;
  auto load = gridengine::decode_load(reply->body);
  return load ? std::optional(std::move(*load)) : std::nullopt;
}

// Grid Engine splits a hook at blanks, expands $ and has no quoting; the sensor's script is read by a shell.
Result<std::string> as_plain_words(const Words& words) {
  for (const auto& word : words) {
    const auto plain = [](unsigned char c) {
      return std::isalnum(c) != 0 || std::strchr("/._-+:", c) != nullptr;
    };
    if (!std::ranges::all_of(word, plain))
      return fail("Grid Engine cannot be given \"{}\": use a path of letters, digits and ._-+:", word);
  }
  return join(words, " ");
}

Path sensor_script(const NodeOptions& node) {
  return std::filesystem::absolute(node.config_path()).lexically_normal().replace_filename("load-sensor");
}

Result<gridengine::Installation> installation_of(const NodeOptions& node, const std::string& wait) {
  if (!wait.empty() && parse_duration(wait).value_or(std::chrono::hours(1)) > std::chrono::seconds(90))
    return fail("--wait: \"{}\" is not a time of up to 90s", wait);
  const auto path = gridengine::lasting_path();
  const auto socket = std::filesystem::absolute(node.socket_path()).lexically_normal();
  const auto sensor = sensor_script(node);
  const auto program = as_plain_words({path});
  GPUTEND_TRY(program);
  const auto launcher = Path(path).replace_filename(gridengine::kLauncher);
  if (!present(launcher))
    return fail("cannot set up Grid Engine: its hooks need {}, which is not there", launcher.string());
  GPUTEND_TRY(as_plain_words({socket, sensor, wait}));
  return gridengine::Installation{.host = host_name(),
                                  .launcher = launcher,
                                  .program = *program,
                                  .socket = node.socket.empty() ? "" : " --socket " + socket.string(),
                                  .wait = wait.empty() ? "" : " --wait " + wait,
                                  .sensor = sensor};
}

Result<int> go_through(const Result<std::vector<gridengine::Step>>& steps, bool apply, const char* if_none) {
  GPUTEND_TRY(steps);
  for (const auto& step : *steps) {
    GPUTEND_TRY(print(step.shown + "\n\n"));
    if (apply) GPUTEND_TRY(step.take());
  }
  if (steps->empty()) return print(if_none);
  return print(apply ? "# Done.\n" : "# Nothing has been changed; --apply does all this.\n");
}

}  // namespace

Result<int> gridengine_sensor(const NodeOptions& node, bool once) {
  const auto host = host_name();
  const bool direct = node.pretend() || (node.names_a_source() && node.socket.empty());
  std::optional<gridengine::Consumable> consumable;
  if (!once && !direct && !environment("SGE_ROOT").empty())
    consumable.emplace(gridengine::Master(own_variables()), host);
  gridengine::Sensor sensor(host);
  const auto report = [&]() -> Result<int> {
    std::optional<gridengine::Load> load;
    if (direct) {
      const auto read = read_load(node);
      GPUTEND_TRY(read);
      load = *read;
    } else {
      load = load_from_agent(node.socket_path());
    }
    if (consumable && load && !load->gpus.empty()) consumable->keep_at(load->capacity);
    return print(
        sensor.report(std::move(load), consumable ? consumable->capacity() : std::nullopt, wall_now()));
  };
  if (once) return report();
  std::array<char, 1024> request{};
  while (std::cin.getline(request.data(), request.size()) && trim(request.data()) != "quit")
    GPUTEND_TRY(report());
  if (std::cin.fail() && !std::cin.eof())
    return fail("cannot read a request: it is longer than the limit of 1 KiB");
  return 0;
}

Result<int> gridengine_setup(const NodeOptions& node, const std::string& wait, bool apply) {
  if (apply) GPUTEND_TRY(check_not_pretend(node));
  const auto load = read_load(node);
  GPUTEND_TRY(load);
  if (load->gpus.empty())
    return fail("cannot set up Grid Engine: this node has no GPU; see `gputend status`");
  const auto installation = installation_of(node, wait);
  GPUTEND_TRY(installation);
  const gridengine::Master master(own_variables());
  const auto reached = master.run({"qconf", "-sh"});
  if (apply) GPUTEND_TRY(reached);
  if (!reached)
    GPUTEND_TRY(print(fmt::format("# For a stock cell, since {}\n\n", printable(reached.error().message))));

  return go_through(gridengine::plan_setup(reached ? &master : nullptr, *load, *installation), apply,
                    "# Grid Engine is set up for this host.\n");
}

Result<int> gridengine_removal(const NodeOptions& node, bool apply) {
  if (apply) GPUTEND_TRY(check_not_pretend(node));
  const gridengine::Master master(own_variables());
  return go_through(gridengine::plan_removal(master, host_name(), sensor_script(node)), apply,
                    "# Grid Engine does not use gputend on this host.\n");
}

}  // namespace gputend::cli

#include "cli/operation_client.h"

#include <csignal>

#include "base/say.h"
#include "base/table.h"
#include "control/routes.h"

namespace gputend::cli {
namespace {

constexpr auto kPatienceForRestart = std::chrono::seconds(30);

volatile std::sig_atomic_t interrupted = 0;

// A second signal ends this process at once.
void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) ::sigaction(signal, &action, nullptr);
}

Result<bool> ask_to_stop(Asker& asker, const Json& operation, const std::set<int>& gpus = {}) {
  const auto answer = asker.document(kOperationsPath, {{"stop", operation.at("id")}, {"gpus", gpus}});
  GPUTEND_TRY(answer);
  return answer->value("stopped", false);
}

}  // namespace

Result<Json> run_operation(Asker& asker, const Json& request,
                           const std::function<void(const Json&)>& progress) try {
  catch_interrupts();
  const auto started = asker.document(kOperationsPath, request);
  if (!started && started.error().message == "not found")
    return fail("the agent is of an older release; restart it");
  GPUTEND_TRY(started);
  const auto start = Clock::now();
  for (auto heard = start;;
       asker.wait_until(Clock::now() + std::clamp<Clock::duration>((Clock::now() - start) / 20, Duration(20),
                                                                   Duration(250)))) {
    const auto document = asker.document(kOperationsPath);
    if (!document && (interrupted != 0 || Clock::now() - heard > kPatienceForRestart))
      return fail("{}; `gputend history` will show how it ended", document.error().message);
    if (!document) continue;
    heard = Clock::now();
    const auto& all = document->at("operations");
    const auto operation =
        std::ranges::find(all, started->at("id"), [](const Json& each) { return each.at("id"); });
    if (operation == all.end()) return fail("the agent has restarted; `gputend history` shows how it ended");
    if (!operation->at("outcome").is_null()) return *operation;
    progress(*operation);
    if (interrupted == 0) continue;
    interrupted = 0;
    if (operation->at("trigger") != "command" || !ask_to_stop(asker, *operation).value_or(false))
      return fail("the agent goes on with it; `gputend status` shows its step");
  }
} catch (const Json::exception& error) {
  return fail("cannot read the agent's answer: {}", error.what());
}

Result<int> stop_operations(Asker& asker, const std::string& plan, const std::vector<std::string>& gpus) {
  const auto status = asker.status();
  GPUTEND_TRY(status);
  std::set<int> indices;
  for (const auto& name : gpus) {
    const auto gpu = find_gpu(*status, name);
    GPUTEND_TRY(gpu);
    indices.insert(gpu->index);
  }
  return show(asker.document(kOperationsPath), [&](const Json& document) -> Result<int> {
    std::size_t count = 0;
    for (const auto& operation : document.at("operations")) {
      const auto held = operation.at("gpus").get<std::set<int>>();
      if (operation.at("plan") != plan || !operation.at("outcome").is_null() ||
          (!gpus.empty() && std::ranges::find_first_of(held, indices) == held.end()))
        continue;
      const auto stopped = ask_to_stop(asker, operation, indices);
      GPUTEND_TRY(stopped);
      if (!*stopped)
        return fail(
            "a repair can be stopped only while it waits for work to end, for a Lease or for a reboot");
      if (operation.at("trigger") == "fault")
        say("actions.repair may start it again, unless the GPU is cordoned");
      ++count;
    }
    return print(fmt::format("stopped {}\n", count_of(count, plan)));
  });
}

Result<StatusDocument::Gpu> find_gpu(const StatusDocument& status, const std::string& name) {
  for (const auto& gpu : status.gpus) {
    const Identity card{.pci = PciAddress::parse(gpu.pci).value_or(PciAddress{}), .uuid = gpu.uuid};
    if (card.is_called(name, gpu.index)) return gpu;
  }
  return fail("no GPU has the index, UUID or PCI address \"{}\"", name);
}

std::string test_table(const Json& tests) {
  Table rows = {{"GPU", "CHECK", "OUTCOME", "DETAIL"}};
  for (const auto& test : tests) {
    for (const auto& check : test.at("checks")) {
      const auto text = [&](const char* key) { return printable(check.at(key).get<std::string>()); };
      rows.push_back({dump(test.at("gpu")), text("name"), text("outcome"), text("detail")});
    }
  }
  return align(rows);
}

}  // namespace gputend::cli

#include "control/commands.h"

#include "base/json.h"

namespace gputend::commands {
namespace {

Result<Drill> read_drill(const Json& command) {
  Drill drill{.lost = command.value("lost", false), .hang = command.value("hang", false)};
  const auto ecc = command.value("ecc", Json::object());
  for (const auto& [name, errors] : ecc.items()) {
    const auto block = from_name<EccBlock>(name);
    if (!block || !errors.is_number_unsigned())
      return fail("\"{}: {}\" is not an ECC block and a count", name, dump(errors));
    drill.ecc[*block] = errors.get<std::uint64_t>();
  }
  if (command.contains("xid")) drill.xid = command["xid"].get<int>();
  if (command.contains("temperature")) drill.temperature = command["temperature"].get<double>();
  return drill;
}

std::string describe(const Snapshot& snapshot, int index) {
  const auto gpu = std::ranges::find(snapshot.gpus, index, &GpuState::index);
  if (gpu == snapshot.gpus.end()) return fmt::format("GPU {} is gone, and now forgotten\n", index);
  auto text = fmt::format("GPU {} is {}\n", index, name_of(gpu->health));
  auto faults = gpu->faults;
  if (const auto* driver = snapshot.driver(gpu->identity.vendor); driver != nullptr && driver->fault) {
    faults.push_back(*driver->fault);
  }
  for (const auto& fault : faults) {
    text += fmt::format("  {}{}: {}\n", fault.rule, fault.injected ? " (injected)" : "", fault.detail);
  }
  return text;
}

Result<int> dispatch(AgentApi& agent, const Json& command) {
  const auto verb = command.at("command").get<std::string>();
  const auto gpu = command.at("gpu").get<std::string>();
  if (verb == "clear") return agent.clear(gpu);
  if (verb != "inject") return fail("this agent has no command \"{}\"", verb);
  const auto drill = read_drill(command);
  GPUTEND_TRY(drill);
  return agent.inject(gpu, *drill);
}

}  // namespace

std::string inject(const std::string& gpu, const Drill& drill) {
  Json command = {{"command", "inject"}, {"gpu", gpu}, {"lost", drill.lost}, {"hang", drill.hang}};
  for (const auto& [block, errors] : drill.ecc) command["ecc"][std::string(name_of(block))] = errors;
  if (drill.xid) command["xid"] = *drill.xid;
  if (drill.temperature) command["temperature"] = *drill.temperature;
  return dump(command);
}

std::string clear(const std::string& gpu) { return dump({{"command", "clear"}, {"gpu", gpu}}); }

Result<std::string> execute(AgentApi& agent, const std::string& command) {
  try {
    const auto index = dispatch(agent, Json::parse(command));
    GPUTEND_TRY(index);
    return describe(*agent.snapshot(), *index);
  } catch (const Json::exception& error) {
    return fail("cannot read the command: {}", error.what());
  }
}

}  // namespace gputend::commands

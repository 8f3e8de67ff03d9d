#include "control/operations_json.h"

#include "control/json_list.h"

namespace gputend {
namespace {

Json test_json(const TestReport& report, const Snapshot& snapshot) {
  const auto check_json = [](const Check& check) {
    return Json{{"name", check.name},
                {"outcome", name_of(check.outcome)},
                {"detail", check.detail},
                {"rate", or_null(check.rate)},
                {"injected", check.injected}};
  };
  const auto* const gpu = snapshot.gpu({ComponentKind::kGpu, report.gpu});
  return {{"gpu", gpu != nullptr ? Json(gpu->index) : Json()},
          {"uuid", report.gpu},
          {"time", format_time(report.time)},
          {"level", name_of(report.level)},
          {"outcome", name_of(report.outcome())},
          {"checks", list(report.checks, check_json)}};
}

Json operation_json(const Operation& operation, const Snapshot& snapshot) {
  const auto& work = operation.work;
  const auto step_json = [](const StepResult& result) {
    return Json{
        {"name", name_of(result.step)}, {"outcome", name_of(result.outcome)}, {"detail", result.detail}};
  };
  auto gpus = Json::array();
  auto tests = Json::array();
  for (const auto& gpu : snapshot.gpus) {
    if (operation.targets.contains(gpu.id)) gpus.push_back(gpu.index);
    if (const auto report = std::ranges::find(work.reports, gpu.id.key, &TestReport::gpu);
        report != work.reports.end())
      tests.push_back(test_json(*report, snapshot));
  }
  return {{"id", operation.id},
          {"plan", name_of(operation.plan)},
          {"trigger", name_of(work.trigger)},
          {"gpus", gpus},
          {"step", operation.step ? Json(name_of(*operation.step)) : Json()},
          {"waiting_for", or_null(work.waiting_for)},
          {"test_seconds", work.seconds},
          {"outcome", work.outcome ? Json(name_of(*work.outcome)) : Json()},
          {"steps", list(work.results, step_json)},
          {"tests", tests}};
}

Result<Json> answer_request(AgentApi& agent, const Json& request, const std::string& by) {
  if (request.contains("stop")) {
    const auto stopped =
        agent.cancel_work(request.at("stop").get<std::int64_t>(), request.value("gpus", std::set<int>()));
    GPUTEND_TRY(stopped);
    return Json{{"stopped", *stopped}};
  }
  const auto plan = from_name<Plan>(request.value("plan", "")).value_or(Plan::kRespond);
  const auto level = from_name<TestLevel>(request.value("level", "quick"));
  if (plan == Plan::kRespond || !level) return fail("this agent has no such plan or level");
  WorkRequest wanted{.plan = plan,
                     .gpus = request.value("gpus", std::vector<std::string>()),
                     .level = *level,
                     .dry_run = plan == Plan::kRepair && request.value("dry_run", false),
                     .by = by};
  if (request.contains("duration_ms"))
    wanted.duration = Duration(request.at("duration_ms").get<std::int64_t>());
  if (wanted.duration && (*wanted.duration <= Duration() || *wanted.duration > std::chrono::days(30)))
    return fail("the duration must be more than 0, and at most 30d");
  const auto id = agent.request_work(wanted);
  GPUTEND_TRY(id);
  return Json{{"id", *id}};
}

}  // namespace

std::string operations_json(const Snapshot& snapshot) {
  auto operations = Json::array();
  for (const auto* some : {snapshot.finished.get(), &snapshot.operations}) {
    for (const auto& operation : *some) {
      if (!operation.is_response()) operations.push_back(operation_json(operation, snapshot));
    }
  }
  auto tests = Json::array();
  for (const auto& gpu : snapshot.gpus) {
    if (gpu.service.last_test) tests.push_back(test_json(*gpu.service.last_test, snapshot));
  }
  return dump({{"operations", operations}, {"last_tests", tests}}) + "\n";
}

Result<std::string> request_operation(AgentApi& agent, const std::string& request, const std::string& by) {
  auto json = parse_json_object(request);
  try {
    if (json) json = answer_request(agent, *json, by);
  } catch (const Json::exception& error) {
    return fail("cannot read the request: {}", error.what());
  }
  GPUTEND_TRY(json);
  return dump(*json) + "\n";
}

}  // namespace gputend

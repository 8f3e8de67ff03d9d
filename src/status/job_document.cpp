#include "status/job_document.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace gputend {
namespace {

constexpr std::size_t kMostFaultsInALine = 3;

double rounded(double value) { return std::round(value * 1000) / 1000; }
Json whole_or_null(std::optional<double> value) { return value ? Json(std::llround(*value)) : Json(); }

std::optional<double> busy_ratio(const JobRecord& job) {
  return job.measured_seconds > 0 ? std::optional(rounded(job.busy_seconds / job.measured_seconds))
                                  : std::nullopt;
}

std::set<int> gpus_of(const JobRecord& job) {
  std::set<int> gpus;
  for (const auto& device : job.devices) gpus.insert(device.gpu);
  return gpus;
}

std::optional<int> xid_of(const JobFault& fault) {
  return fault.rule == "xid" ? parse_integer<int>(fault.subject) : std::nullopt;
}

Json fault_json(const JobFault& fault) {
  return {{"time", format_time(fault.time)},
          {"gpu", fault.gpu},
          {"rule", fault.rule},
          {"xid", or_null(xid_of(fault))},
          {"severity", fault.severity == Health::kHealthy ? Json() : Json(name_of(fault.severity))},
          {"detail", fault.detail},
          {"injected", fault.injected}};
}

std::string describe_devices(const JobRecord& job) {
  const auto gpus = gpus_of(job);
  std::vector<std::string> models;
  for (const auto& device : job.devices) {
    if (!device.model.empty() && std::ranges::count(models, device.model) == 0)
      models.push_back(device.model);
  }
  const bool partitioned = !job.devices.empty() && !job.devices.front().partition.empty();
  return fmt::format("{}GPU{} {}{}", partitioned ? count_of(job.devices.size(), "partition") + " of " : "",
                     gpus.size() == 1 ? "" : "s", list_of(gpus),
                     models.empty() ? "" : " (" + join(models, ", ") + ")");
}

std::string describe_use(const JobRecord& job) {
  std::vector<std::string> parts;
  if (const auto busy = busy_ratio(job)) parts.push_back(fmt::format("{:.0f} % busy", 100 * *busy));
  if (const auto bytes = job.peak_memory_bytes)
    parts.push_back(fmt::format("peak memory {:.1f} GiB", *bytes / (1 << 30)));
  if (const auto joules = job.energy_joules)
    parts.push_back(*joules < 3.6e6 ? fmt::format("{:.1f} Wh", *joules / 3600)
                                    : fmt::format("{:.1f} kWh", *joules / 3.6e6));
  if (parts.empty()) parts.emplace_back("no readings");
  for (const auto& [reason, seconds] : job.throttled_seconds) {
    // A busy GPU normally runs at its power cap.
    if (reason != Throttle::kPowerCap && seconds >= 1)
      parts.push_back(fmt::format("throttled by {} for {}", name_of(reason), format_span(seconds)));
  }
  if (job.shared) parts.emplace_back("shared with others");
  return join(parts, ", ");
}

std::string describe_faults(const JobRecord& job) {
  if (job.faults.empty()) return "no GPU fault";
  auto faults = job.faults;
  std::ranges::stable_sort(faults, std::greater(), &JobFault::severity);
  std::vector<std::string> names;
  for (const auto& fault : faults) {
    if (names.size() == kMostFaultsInALine) {
      names.push_back(fmt::format("{} more", faults.size() - kMostFaultsInALine));
      break;
    }
    names.push_back(fmt::format("{} on GPU {}{}", xid_of(fault) ? "Xid " + fault.subject : fault.rule,
                                fault.gpu, fault.injected ? " (injected)" : ""));
  }
  constexpr std::array kLeads = {"no GPU fault, but the driver logged", "GPU warning:", "GPU FAILED:"};
  return fmt::format("{} {}", kLeads.at(static_cast<std::size_t>(faults.front().severity)),
                     join(names, ", "));
}

Json job_json(const JobRecord& job) {
  auto devices = Json::array();
  for (const auto& [gpu, uuid, model, partition] : job.devices)
    devices.push_back(
        {{"gpu", gpu}, {"uuid", uuid}, {"model", or_null(model)}, {"partition", or_null(partition)}});
  auto faults = Json::array();
  for (const auto& fault : job.faults) faults.push_back(fault_json(fault));
  Json throttled;
  for (const auto& [reason, seconds] : job.throttled_seconds)
    throttled[std::string(name_of(reason))] = rounded(seconds);
  return {{"id", job.id},
          {"kind", job.kind == JobKind::kPod ? "pod" : "job"},
          {"user", or_null(job.user)},
          {"queue", or_null(job.queue)},
          {"state", name_of(job.state)},
          {"exit_status", or_null(job.exit_status)},
          {"gpus", gpus_of(job)},
          {"devices", devices},
          {"start", format_time(job.start)},
          {"end", job.saw_end ? Json(format_time(job.last_seen)) : Json()},
          {"last_seen", format_time(job.last_seen)},
          {"held_seconds", rounded(job.held_seconds)},
          {"unknown_seconds", rounded(job.unknown_seconds)},
          {"gpu_seconds", rounded(job.gpu_seconds)},
          {"busy_gpu_seconds", busy_ratio(job) ? Json(rounded(job.busy_seconds)) : Json()},
          {"busy_ratio", or_null(busy_ratio(job))},
          {"peak_memory_bytes", whole_or_null(job.peak_memory_bytes)},
          {"energy_joules", whole_or_null(job.energy_joules)},
          {"throttled_seconds", throttled},
          {"shared", job.shared},
          {"hardware_failed", job.hardware_failed()},
          {"faults", faults},
          {"summary", summarise(job)}};
}

// A request that waits has the same keys, most of them null.
Json job_json(const JobRequest& request) {
  auto json = job_json(JobRecord{.id = request.job_id, .user = request.user, .state = JobState::kWaiting});
  json["start"] = json["last_seen"] = nullptr;
  json["summary"] =
      fmt::format("job {} waits for {} since {}", request.job_id,
                  count_of(static_cast<unsigned>(request.count), "GPU"), format_time(request.since));
  return json;
}

}  // namespace

std::string summarise(const JobRecord& job) {
  auto line = fmt::format("{} {} had {} for {}: {}; {}", job.kind == JobKind::kPod ? "pod" : "job", job.id,
                          job.devices.empty() ? "its GPUs" : describe_devices(job),
                          format_span(job.held_seconds), describe_use(job), describe_faults(job));
  if (job.unknown_seconds >= 1) line += fmt::format("; not watched for {}", format_span(job.unknown_seconds));
  return line;
}

Json query_json(const JobQuery& query) {
  return {{"id", query.id},
          {"user", query.user},
          {"since", query.since.time_since_epoch().count()},
          {"before", query.before},
          {"limit", query.limit}};
}

JobQuery read_job_query(const Json& json) {
  return {.id = json.value("id", ""),
          .user = json.value("user", ""),
          .since = WallTime(std::chrono::seconds(json.value("since", std::int64_t{0}))),
          .before = json.value("before", JobQuery().before),
          .limit = std::clamp<std::size_t>(json.value("limit", kMostJobsOfAnAnswer), 1, kMostJobsOfAnAnswer)};
}

Json jobs_page(const JobQuery& query, const std::vector<JobRecord>& records, const Ledger& ledger) {
  auto jobs = Json::array();
  for (const auto& request : ledger.jobs | std::views::reverse) {
    const JobRecord as_record{.id = request.job_id, .user = request.user, .last_seen = WallTime::max()};
    if (!request.granted && query.before == JobQuery().before && query.fits(as_record))
      jobs.push_back(job_json(request));
  }
  for (const auto& record : records) jobs.push_back(job_json(record));
  return {{"jobs", std::move(jobs)},
          {"before", records.size() == query.limit ? Json(records.back().number) : Json()}};
}

}  // namespace gputend

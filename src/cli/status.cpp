#include "base/json.h"
#include "base/table.h"
#include "base/text.h"
#include "cli/ask.h"
#include "cli/commands.h"
#include "control/routes.h"
#include "control/status_json.h"
#include "control/summary.h"
#include "health/events.h"
#include "sources/kernel_log/kernel_log.h"

// `status`, `check` and `events`: views of the agent's JSON documents.
namespace gputend::cli {
namespace {

std::string text(const Json& value) {
  if (value.is_null()) return "-";
  return value.is_string() ? printable(value.get<std::string>()) : dump(value);
}

std::string amount(const Json& value, double scale, int decimals, std::string_view unit) {
  return value.is_number() ? fmt::format("{:.{}f}{}", value.get<double>() * scale, decimals, unit) : "-";
}

std::string gpu_table(const Json& gpus) {
  constexpr double kPerGibibyte = 1.0 / (1 << 30);
  Table rows = {{"GPU", "MODEL", "PCI", "NUMA", "TEMP", "POWER", "BUSY", "MEMORY", "HEALTH"}};
  for (const auto& gpu : gpus) {
    const auto& readings = gpu.at("readings");
    const auto& used = readings.at("memory_used_bytes");
    const auto& total = gpu.at("memory_total_bytes");
    rows.push_back(
        {text(gpu.at("index")), text(gpu.at("model")), text(gpu.at("pci")), text(gpu.at("numa")),
         amount(gpu.at("temperature_celsius"), 1, 0, " C"), amount(readings.at("power_watts"), 1, 0, " W"),
         amount(readings.at("utilization_ratio"), 100, 0, " %"),
         (used.is_null() ? "" : amount(used, kPerGibibyte, 1, "/")) + amount(total, kPerGibibyte, 1, " GiB"),
         text(gpu.at("health")) + (gpu.at("drill") == true ? " (drill)" : "") +
             (gpu.value("excluded", false) ? " (excluded)" : "")});
  }
  return align(rows);
}

// Only where it says more than that each GPU is one of its vendor's resource.
std::string resource_table(const Json& resources) {
  Table rows = {{"RESOURCE", "USABLE", "GPUS", "RULE"}};
  bool plain = true;
  for (const auto& resource : resources) {
    const auto name = text(resource.at("name"));
    rows.push_back({name, fmt::format("{}/{}", text(resource.at("usable")), text(resource.at("devices"))),
                    format_cpu_list(resource.at("gpus").get<CpuList>()), text(resource.at("rule"))});
    plain = plain && (name == default_resource(Vendor::kNvidia) || name == default_resource(Vendor::kAmd)) &&
            resource.at("devices") == resource.at("gpus").size() && resource.at("groups").empty();
  }
  return plain ? "" : "\n" + align(rows);
}

std::string describe_fault(const std::string& owner, const Json& fault) {
  auto out = fmt::format("{}: {}{}, {} since {}\n  {}\n", owner, text(fault.at("rule")),
                         fault.at("injected") == true ? " (injected)" : "", text(fault.at("severity")),
                         text(fault.at("since")), text(fault.at("detail")));
  for (const auto& pod : fault.at("held_by")) out += fmt::format("  held then by {}\n", text(pod));
  if (fault.at("injected") == true) return out + "  next: end the drill with `gputend clear`\n";
  if (fault.at("rule") == "cordoned") return out + "  next: `gputend uncordon` returns it\n";
  return fault.at("action") == "none" ? out : out + fmt::format("  next: {}\n", text(fault.at("advice")));
}

std::string event_table(const Json& events) {
  Table rows = {{"LAST SEEN", "KIND", "PCI", "CODE", "COUNT", "ACTION", "TEXT"}};
  for (const auto& event : events) {
    auto& row = rows.emplace_back();
    for (const char* key : {"last", "kind", "pci", "code", "count", "action", "text"})
      row.push_back(text(event.at(key)));
  }
  return events.empty() ? "No events.\n" : align(rows);
}

// A saved log needs neither a GPU nor an agent.
Result<Json> events_in(const Path& file) {
  KernelLog log(file, "", "");
  log.read_to_the_end();
  Journal journal;
  const auto now = wall_now();
  while (!log.caught_up()) {
    const auto events = log.read();
    GPUTEND_TRY(events);
    for (const auto& event : *events) add_to_journal(journal, event, now);
  }
  return parse_json_object(events_json(journal));
}

std::string notes(const Json& status) {
  std::string out;
  for (const auto& fault : status.at("faults"))
    out += describe_fault(text(fault.at("vendor")) + " driver", fault);
  for (const auto& gpu : status.at("gpus")) {
    const auto name = "GPU " + text(gpu.at("index"));
    for (const auto& fault : gpu.at("faults"))
      out += describe_fault(
          gpu.at("serial").is_null() ? name : fmt::format("{} (serial {})", name, text(gpu.at("serial"))),
          fault);
    for (const auto& holder : gpu.at("workloads"))
      out += fmt::format("{} is held by {}/{} ({})\n", name, text(holder.at("namespace")),
                         text(holder.at("pod")), text(holder.at("container")));
    if (gpu.at("faults").empty() && status.at("faults").empty() && !gpu.at("unread_because").is_null()) {
      out += fmt::format("{} has no readings: {}\n", name, text(gpu.at("unread_because")));
    }
  }
  for (const auto& driver : status.at("drivers")) {
    const auto vendor = text(driver.at("vendor"));
    if (!driver.at("warning").is_null()) out += fmt::format("{}: {}\n", vendor, text(driver.at("warning")));
  }
  for (const auto& problem : status.at("problems")) {
    out += fmt::format("{}: {}\n", text(problem.at("part")), text(problem.at("message")));
  }
  return out;
}

}  // namespace

Result<int> status(const NodeOptions& node, bool json) {
  return show(Asker(node).document(kStatusPath), [&](const Json& status) {
    if (json) return print(dump(status, 2) + "\n");
    auto out = text(status.at("summary")) + "\n";
    if (status.at("origin") == "simulated") out += "This node is SIMULATED: no real GPU is being read.\n";
    if (!status.at("gpus").empty()) out += "\n" + gpu_table(status.at("gpus"));
    out += resource_table(status.value("resources", Json::array()));
    if (const auto more = notes(status); !more.empty()) out += "\n" + more;
    return print(out);
  });
}

Result<int> events(const NodeOptions& node, bool json) {
  return show(node.kernel_log.empty() ? Asker(node).document(kEventsPath) : events_in(node.kernel_log),
              [&](const Json& document) {
                return print(json ? dump(document, 2) + "\n" : event_table(document.at("events")));
              });
}

Result<int> check(const NodeOptions& node) {
  return show(Asker(node).document(kStatusPath), [](const Json& status) -> Result<int> {
    GPUTEND_TRY(print(text(status.at("summary")) + "\n"));
    return static_cast<int>(from_name<Outcome>(text(status.at("outcome"))).value_or(Outcome::kUnknown));
  });
}

}  // namespace gputend::cli

#include "notify/messages.h"

#include "model/json_field.h"

namespace gputend::json_field {

using notify::Incident;
using notify::IncidentChange;

// NOLINTBEGIN(misc-use-internal-linkage): the overloads are found by ADL

void transfer(const Field& field, Incident::Part& part) {
  field("key", part.key);
  field("component_key", part.component_key);
  field("component", part.component);
  field("gpu", part.gpu);
  field("rule", part.rule);
  field("subject", part.subject);
  field("severity", part.severity);
  field("detail", part.detail);
  field("advice", part.advice);
  field("since", part.since);
  field("held_by", part.held_by);
  field("over", part.over);
}

void transfer(const Field& field, Incident& incident) {
  field("id", incident.id);
  field("injected", incident.injected);
  field("announced", incident.announced);
  field("faults", incident.faults);
  field.expect(!incident.faults.empty(), "an incident with a fault");
}

void transfer(const Field& field, IncidentChange& change) {
  field("incident", change.incident);
  field("ended", change.ended);
  field("time", change.time);
}

// NOLINTEND(misc-use-internal-linkage)

}  // namespace gputend::json_field

namespace gputend::notify {
namespace {

constexpr int kOutboxFormat = 1;
constexpr std::size_t kMostFaultsInAText = 8;

void transfer_outbox(Json& json, bool writing, Outbox& outbox) {
  json_field::Pass pass{.writing = writing};
  const json_field::Field field(json, pass);
  int format = kOutboxFormat;
  field("format", format);
  field.expect(format == kOutboxFormat, "of a format that this gputend reads");
  field("open", outbox.open);
  field("unsent", outbox.unsent);
}

std::string text_of(const IncidentChange& change, const std::string& node, Origin origin) {
  const auto& incident = change.incident;
  auto text = fmt::format("{}{}{} on {} at {}", incident.injected ? "[drill] " : "",
                          origin == Origin::kHardware ? "" : fmt::format("[{}] ", name_of(origin)),
                          change.ended ? "RESOLVED" : upper(name_of(incident.severity())), node,
                          format_time(change.time));
  for (std::size_t shown = 0; const auto& fault : incident.faults) {
    if (shown++ == kMostFaultsInAText)
      return text + fmt::format("\nand {} more", incident.faults.size() - kMostFaultsInAText);
    text += printable(fmt::format("{}: {}: {}", fault.component, fault.rule, fault.detail)).insert(0, "\n");
    if (change.ended) continue;
    if (!fault.held_by.empty())
      text += printable("; held by " + join(std::vector(fault.held_by.begin(), fault.held_by.end()), ", "));
    text += incident.injected ? "; next: end the drill with gputend clear" : "; next: " + fault.advice;
  }
  return text;
}

// Slack takes <...> for a link or a mention. Others that read its form take a bare @name for a mention,
// unless a zero-width space follows the @.
std::string escaped_for_slack(std::string_view text) {
  const std::map<char, std::string_view> spellings = {
      {'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'@', "@\u200b"}};
  std::string escaped;
  for (const char& letter : text)
    escaped += spellings.contains(letter) ? spellings.at(letter) : std::string_view(&letter, 1);
  return escaped;
}

}  // namespace

std::string message_body(const IncidentChange& change, WebhookFormat format, const std::string& node,
                         Origin origin) {
  const auto text = text_of(change, node, origin);
  switch (format) {
    case WebhookFormat::kSlack:
      return dump({{"text", escaped_for_slack(text)}, {"mrkdwn", false}, {"unfurl_links", false}});
    case WebhookFormat::kJson:
      break;
  }
  const auto& incident = change.incident;
  auto faults = Json::array();
  for (const auto& fault : incident.faults) {
    faults.push_back({{"component", fault.component},
                      {"gpu", or_null(fault.gpu)},
                      {"uuid", fault.gpu ? Json(fault.component_key) : Json()},
                      {"rule", fault.rule},
                      {"severity", name_of(fault.severity)},
                      {"detail", fault.detail},
                      {"advice", fault.advice},
                      {"since", format_time(fault.since)},
                      {"held_by", fault.held_by}});
  }
  return dump({{"event", change.ended ? "incident-ended" : "incident-opened"},
               {"incident", incident.id},
               {"node", node},
               {"time", format_time(change.time)},
               {"severity", name_of(incident.severity())},
               {"injected", incident.injected},
               {"origin", name_of(origin)},
               {"text", text},
               {"faults", faults}});
}

std::string write_outbox(Outbox outbox) {
  Json json;
  transfer_outbox(json, /*writing=*/true, outbox);
  return dump(json) + "\n";
}

Result<Outbox> parse_outbox(std::string_view text) {
  auto json = parse_json_object(text);
  GPUTEND_TRY(json);
  Outbox outbox;
  try {
    transfer_outbox(*json, /*writing=*/false, outbox);
  } catch (const json_field::Refusal& refusal) {
    return fail("{}", refusal.what());
  }
  return outbox;
}

}  // namespace gputend::notify

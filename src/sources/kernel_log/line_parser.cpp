#include "sources/kernel_log/line_parser.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace gputend::kernel_log {
namespace {

using enum EventKind;
constexpr auto kNone = std::string_view::npos;
constexpr std::size_t kLongestText = 240;
constexpr std::size_t kLongestProcessName = 15;

// Removes and returns what comes before the separator; takes everything if there is none.
std::string_view take(std::string_view& text, std::string_view separator) {
  const auto end = text.find(separator);
  const auto head = text.substr(0, end);
  text = end == kNone ? "" : text.substr(end + separator.size());
  return head;
}

// "6,3964,206764307,-;message"
std::optional<Line> unwrap_record(std::string_view line) {
  if (line.empty() || line.front() < '0' || line.front() > '9' || !contains(line, ";")) return std::nullopt;
  auto header = take(line, ";");
  const auto priority = parse_integer(take(header, ","));
  const auto sequence = parse_integer(take(header, ","));
  const auto microseconds = parse_integer(take(header, ","));
  if (!priority || !sequence || !microseconds) return std::nullopt;
  // What a program writes to /dev/kmsg gets a facility other than the kernel's.
  return Line{.message = *priority < 8 ? trim(line) : "", .sequence = sequence, .microseconds = microseconds};
}

// Removes one of the things that dmesg and quoting put in front. False if there is none.
bool drop_prefix(std::string_view& line) {
  const bool stamp = line.starts_with('[') && !line.starts_with("[drm") && contains(line, "]");
  const bool level = line.size() > 2 && line[0] == '<' && line[2] == '>';
  const bool iso_time = line.size() > 20 && line[4] == '-' && line[10] == 'T';
  if (stamp) {
    take(line, "]");
  } else if (level || line.starts_with('>')) {
    take(line, ">");
  } else if (line.starts_with("kern ")) {  // "kern  :warn  : "
    take(line, ":");
    take(line, ":");
  } else if (iso_time) {
    take(line, " ");
  } else {
    return false;
  }
  line = trim(line);
  return true;
}

Event make_event(EventKind kind, std::optional<PciAddress> pci, std::string_view text, int code = 0) {
  return {.kind = kind,
          .pci = pci,
          .code = code,
          .text = printable(trim(text).substr(0, kLongestText)),
          .from_log = true};
}

// "PCI:0000:9b:00): 119, " and the rest.
std::optional<Event> parse_coded(EventKind kind, std::string_view text) {
  const auto address = take(text, "):");
  const auto pci = PciAddress::parse(after(address, "PCI:").value_or(address));
  const auto code = parse_integer<std::uint16_t>(take(text, ","));
  if (!pci || !code) return std::nullopt;

  std::optional<Culprit> process;
  if (auto rest = after(trim(text), "pid=")) {
    const auto pid = parse_integer<int>(take(*rest, ","));
    std::string_view name;
    text = trim(*rest);
    if (const auto named = after(text, "name=")) {
      // The name may itself hold ", ": it ends at the last that it could.
      const auto end = std::min(named->rfind(", ", kLongestProcessName), named->size());
      name = named->substr(0, end);
      text = named->substr(std::min(end + 2, named->size()));
    }
    if (pid) process = Culprit{.pid = *pid, .name = printable(name.substr(0, kLongestProcessName))};
  }
  auto event = make_event(kind, pci, text, *code);
  event.process = process;
  return event;
}

std::optional<Event> parse_switch(std::string_view text) {
  take(text, ": ");
  const auto rest = after(text, "SXid (");
  auto event = rest ? parse_coded(kSxidFatal, *rest) : std::nullopt;
  if (event && event->text.starts_with("Non-fatal")) event->kind = kSxidNonfatal;
  // Lines without a severity carry more data on the one before.
  return event && (event->kind == kSxidNonfatal || event->text.starts_with("Fatal")) ? event : std::nullopt;
}

bool is_ring_timeout(std::string_view text) {
  if (!text.starts_with("ring ")) return false;
  take(text, " ");
  take(text, " ");
  return text.starts_with("timeout");
}

std::optional<EventKind> classify_amdgpu(std::string_view text) {
  if (text.starts_with('{')) take(text, "}");
  if (text.starts_with("uncorrectable hardware error")) return kAmdgpuUncorrectable;
  if (text.starts_with("GPU reset begin")) return kAmdgpuReset;
  if (text.starts_with("GPU reset(") && contains(text, ") failed")) return kAmdgpuResetFailed;
  if (text.starts_with("GPU reset(") && contains(text, ") succe")) return kAmdgpuResetDone;
  return is_ring_timeout(text) ? std::optional(kAmdgpuRingTimeout) : std::nullopt;
}

std::optional<EventKind> classify_aer(std::string_view text) {
  if (text.starts_with("can't recover")) return kAerUnrecovered;
  auto rest = after(text, "PCIe Bus Error: severity=");
  if (!rest) return std::nullopt;
  const auto severity = take(*rest, ",");
  if (severity.starts_with("Correct")) return kAerCorrected;
  return contains(severity, "Non-Fatal") ? kAerNonfatal : kAerFatal;
}

// "DRIVER ADDRESS: text"
std::optional<Event> parse_device(std::string_view text) {
  const auto driver = take(text, " ");
  const auto address = take(text, ": ");
  text = after(text, "amdgpu: ").value_or(text);
  auto kind = classify_aer(after(text, "AER: ").value_or(text));
  if (!kind && driver == "amdgpu") kind = classify_amdgpu(text);
  const auto pci = kind ? PciAddress::parse(address) : std::nullopt;
  return pci ? std::optional(make_event(*kind, pci, text)) : std::nullopt;
}

}  // namespace

Line unwrap(std::string_view line) {
  // An indented line in /dev/kmsg's format is a property of the record before it, and matches nothing.
  line = trim(line);
  if (const auto record = unwrap_record(line)) return *record;
  // Syslog and the journal: the first tag must be the kernel's, or the text is some program's.
  if (const auto tag = line.find(": "); tag != kNone && line.substr(0, tag).ends_with("kernel"))
    line = trim(line.substr(tag + 2));
  while (drop_prefix(line)) continue;
  return {.message = line};
}

std::optional<Event> MessageParser::parse(std::string_view message) {
  if (const auto text = after(message, "NVRM: ")) return parse_nvrm(*text);
  if (message.starts_with("nvidia-nvswitch")) return parse_switch(message);
  if (message.starts_with("Linux version ")) return make_event(kBoot, std::nullopt, "");
  if (auto text = after(message, "[drm:amdgpu_job_timedout")) {
    take(*text, "*ERROR* ");
    return is_ring_timeout(*text) ? std::optional(make_event(kAmdgpuRingTimeout, std::nullopt, *text))
                                  : std::nullopt;
  }
  return parse_device(message);
}

std::optional<Event> MessageParser::parse_nvrm(std::string_view text) {
  constexpr std::string_view kFallen = "GPU has fallen off the bus";
  if (const auto rest = after(text, "Xid (")) return parse_coded(kXid, *rest);
  if (text.starts_with("loading NVIDIA UNIX")) return make_event(kNvidiaDriverLoaded, std::nullopt, "");
  if (const auto rest = after(text, "The NVIDIA GPU ")) {
    named_gpu_ = PciAddress::parse(rest->substr(0, rest->find_first_of(" \\")));
    // In /dev/kmsg the three lines are one record.
    if (!contains(text, "fallen off the bus")) return std::nullopt;
    text = "fallen off the bus";
  }
  if (text.starts_with("fallen off the bus") && named_gpu_)
    return make_event(kOffBus, std::exchange(named_gpu_, std::nullopt), kFallen);
  if (auto rest = after(text, "GPU "); rest && contains(text, "has fallen off the bus")) {
    rest = after(*rest, "at ").value_or(*rest);
    auto address = take(*rest, " ");
    if (address.ends_with(':')) address.remove_suffix(1);
    if (const auto pci = PciAddress::parse(address)) return make_event(kOffBus, pci, kFallen);
  }
  return std::nullopt;
}

}  // namespace gputend::kernel_log

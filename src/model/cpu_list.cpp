#include "model/cpu_list.h"

#include <fmt/core.h>

#include "base/text.h"

namespace gputend {

std::optional<CpuList> parse_cpu_list(std::string_view text) {
  CpuList cpus;
  int budget = kMostCpus;
  for (const auto range : split(text, ',')) {
    const auto dash = range.find('-');
    const auto first = parse_integer<int>(range.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_integer<int>(range.substr(dash + 1));
    if (!first || !last || *last < *first || *last >= kMostCpus) return std::nullopt;
    budget -= *last - *first + 1;
    if (budget < 0) return std::nullopt;
    for (int cpu = *first; cpu <= *last; ++cpu) cpus.insert(cpu);
  }
  return cpus;
}

std::string format_cpu_list(const CpuList& cpus) {
  std::vector<std::string> ranges;
  for (auto next = cpus.begin(); next != cpus.end();) {
    const int first = *next;
    int last = first;
    for (++next; next != cpus.end() && *next == last + 1; ++next) ++last;
    ranges.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
  }
  return join(ranges, ",");
}

}  // namespace gputend

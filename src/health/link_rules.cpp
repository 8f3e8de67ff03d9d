#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "base/text.h"
#include "health/sample_rules.h"

namespace gputend {
namespace {

using enum Reading;

// So that a mask of them is exact as a double.
constexpr int kMostLinks = 52;

int links_up(const Sample& sample) {
  return static_cast<int>(std::ranges::count(sample.links, true, &Link::up));
}

// MIG mode turns NVLink off.
bool uses_links(const Sample& sample) { return !sample.links.empty() && sample.readings[kMigEnabled] != 1; }

// Cards that are joined by bridges, of which a site may fit any number.
bool takes_bridges(const std::string& model) {
  constexpr std::array kMarks = {"PCIe",  "PCIE", "NVL",  "RTX",   "Quadro",
                                 "TITAN", " A30", " A40", "MI100", "MI210"};
  return std::ranges::any_of(kMarks, [&](const char* mark) { return contains(model, mark); });
}

void judge_width(Findings& findings, const Readings& readings) {
  const auto width = readings[kPcieWidth];
  const auto most = readings[kPcieMaxWidth];
  if (!width || !most) return;
  if (*width >= *most) findings.absent(Rule::kPcieNarrow);
  // Some GPUs shed lanes as well as speed to save power.
  const bool awake = readings[kUtilization] >= 0.5 ||
                     (readings[kPcieGeneration] && readings[kPcieGeneration] == readings[kPcieMaxGeneration]);
  if (*width < *most && awake) {
    findings.present(
        Rule::kPcieNarrow,
        {.detail = fmt::format("the PCIe link has {} of its {} lanes", *width, *most), .evidence = *width});
  }
}

void judge_fallen_links(Findings& findings, const Sample& sample, bool excused) {
  auto& seen_up = findings.record().links_seen_up;
  if (sample.readings[kMigEnabled] == 1) seen_up = 0;
  std::uint64_t up = 0;
  std::uint64_t fallen = 0;
  std::vector<std::string> names;
  for (const auto& link : sample.links) {
    if (link.index >= kMostLinks) continue;
    const auto mask = std::uint64_t{1} << static_cast<unsigned>(link.index);
    if (link.up) up |= mask;
    if (link.up || (seen_up & mask) == 0) continue;
    fallen |= mask;
    names.push_back(std::to_string(link.index));
  }
  seen_up |= up;
  const bool lasting = findings.sustained(Rule::kLinkDown, fallen != 0 && !excused);
  // A port that does not answer is not known to be up again.
  if (up == seen_up) findings.absent(Rule::kLinkDown);
  if (fallen == 0) return;
  const auto* const open = findings.find(Rule::kLinkDown);
  const bool grave = lasting || (open != nullptr && open->severity == Health::kUnhealthy && !excused);
  findings.present(Rule::kLinkDown, {.detail = fmt::format("{} went down: {}", count_of(names.size(), "link"),
                                                           join(names, ", ")),
                                     .evidence = static_cast<double>(fallen),
                                     .severity = grave ? Health::kUnhealthy : Health::kDegraded});
}

int links_expected(const Peer& gpu, std::span<const Peer> node) {
  std::map<int, int> votes;
  int peers = 0;
  for (const auto& other : node) {
    if (other.identity == gpu.identity || other.sample == nullptr ||
        other.identity->model != gpu.identity->model || !uses_links(*other.sample))
      continue;
    ++peers;
    ++votes[links_up(*other.sample)];
  }
  // Bridges join cards in pairs, so two or more with no link at all are unbridged, whatever their model is
  // called.
  if (peers < 2 || (links_up(*gpu.sample) == 0 && votes.contains(0)) || takes_bridges(gpu.identity->model))
    return 0;
  const auto majority =
      std::ranges::find_if(votes, [&](const auto& vote) { return 2 * vote.second > peers; });
  return majority != votes.end() ? majority->first : 0;
}

}  // namespace

void judge_pcie(Findings& findings, const Readings& readings) {
  const double speed = std::exp2(readings[kPcieMaxGeneration].value_or(4) - 4);
  findings.over_rate(Rule::kPcieReplays, readings[kPcieReplays], "PCIe replay", std::max(1.0, speed));
  findings.over_rate(Rule::kPcieCorrectable, readings[kAerCorrectable], "correctable PCIe error");
  findings.over_threshold(Rule::kPcieNonfatal, readings[kAerNonfatal], "non-fatal PCIe error");
  findings.over_threshold(Rule::kPcieFatal, readings[kAerFatal], "fatal PCIe error");
  judge_width(findings, readings);
}

void judge_links(Findings& findings, const Sample& sample, Neighbours neighbours) {
  const auto& readings = sample.readings;
  findings.over_rate(Rule::kLinkErrors, sum(readings[kLinkReplays], readings[kLinkRecoveries]),
                     "NVLink error");
  if (const auto ready = readings[kFabricReady]) {
    if (*ready != 0) findings.absent(Rule::kFabricNotReady);
    if (findings.sustained(Rule::kFabricNotReady, *ready == 0)) {
      findings.present(Rule::kFabricNotReady,
                       {.detail = "the GPU has not joined its NVSwitch fabric; is Fabric Manager running?"});
    }
  }
  if (sample.links.empty()) return;
  // One bad GPU takes a link from each of its neighbours. A GPU that has lost them all has no such excuse.
  const bool excused = neighbours.one_is_away && links_up(sample) > 0;
  judge_fallen_links(findings, sample, excused);

  // Links that went down have been dealt with; this is about those that never came up.
  const int ever_up = std::max(links_up(sample), std::popcount(findings.record().links_seen_up));
  const int expected = neighbours.links_expected;
  if (findings.sustained(Rule::kLinkMissing, ever_up < expected && !excused)) {
    findings.present(Rule::kLinkMissing,
                     {.detail = fmt::format("{} came up, and its peers have {}",
                                            count_of(static_cast<unsigned>(ever_up), "link"), expected),
                      .evidence = static_cast<double>(ever_up)});
  } else if (!uses_links(sample) || (ever_up >= expected && expected > 0)) {
    findings.absent(Rule::kLinkMissing);
  }
}

Neighbours neighbours_of(const Peer& gpu, std::span<const Peer> node) {
  if (!uses_links(*gpu.sample)) return {};
  const auto away = [&](const Peer& other) {
    if (other.identity == gpu.identity || other.identity->vendor != gpu.identity->vendor) return false;
    return other.sample == nullptr || (!other.sample->links.empty() && links_up(*other.sample) == 0);
  };
  return {.links_expected = links_expected(gpu, node), .one_is_away = std::ranges::any_of(node, away)};
}

}  // namespace gputend

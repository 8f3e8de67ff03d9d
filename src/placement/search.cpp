#include "placement/search.h"

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>

namespace gputend::placement {
namespace {

constexpr double kMostCandidates = 20'000;  // 16 choose 8 is 12,870

constexpr bool within(Mask part, Mask whole) { return (part & ~whole) == 0; }
std::size_t lowest(Mask set) { return static_cast<std::size_t>(std::countr_zero(set)); }

bool splits_into_groups(Mask set, const std::vector<Mask>& groups, Mask rest) {
  if (set == 0) return true;
  const Mask site = only(lowest(set));
  bool may_rest = false;
  for (const Mask group : groups) {
    if ((group & site) == 0) continue;
    if (within(group, set) && splits_into_groups(set & ~group, groups, rest)) return true;
    may_rest = may_rest || within(rest, group);
  }
  return may_rest && splits_into_groups(set & ~site, groups, rest | site);
}

double combinations(int of, int choose) {
  double count = 1;
  for (int i = 0; i < choose; ++i) count = count * (of - i) / (i + 1);
  return count;
}

// A set of sites, with its sums.
struct Candidate {
  Mask set = 0;
  int free = 0;
  int taken = 0;
  int links = 0;
  int distance = 0;
  int nic_distance = 0;
  Mask numa_nodes = 0;
};

// Less is better.
using Rank = std::array<int, 7>;

// Finds the best set of one size. Of equals it keeps the first, and it meets them in order.
class Search {
 public:
  Search(const Board& board, int count) : board_(board), count_(count) {
    for (std::size_t site = 0; site < board.sites.size(); ++site) {
      const auto& units = board.sites[site];
      if (units.taken == 0) untouched_ |= only(site);
      if (units.required > 0) {
        required_ = with(required_, site);
      } else if (units.free > 0) {
        optional_ |= only(site);
      }
    }
    std::ranges::copy_if(board.worth_keeping, std::back_inserter(whole_groups_),
                         [&](Mask group) { return within(group, untouched_); });
  }

  int optional_sites() const { return std::popcount(optional_); }

  struct Best {
    Mask set;
    bool legal;
    Rank rank;
  };
  std::optional<Best> adding(int sites) {
    best_.reset();
    if (combinations(optional_sites(), sites) <= kMostCandidates) {
      try_all(required_, optional_, sites);
    } else {
      consider(grow(sites));
    }
    return best_;
  }

 private:
  Candidate with(Candidate candidate, std::size_t number) const {
    const auto& site = board_.sites[number];
    for (Mask others = candidate.set; others != 0; others &= others - 1) {
      candidate.links += site.links[lowest(others)];
      candidate.distance += site.distances[lowest(others)];
    }
    candidate.set |= only(number);
    candidate.free += site.free;
    candidate.taken += site.taken;
    candidate.nic_distance += site.nic_distance;
    candidate.numa_nodes |= site.numa_nodes;
    return candidate;
  }

  Rank rank(const Candidate& candidate) const {
    int broken = 0;
    for (const Mask group : whole_groups_) broken += static_cast<int>((group & candidate.set) != 0);
    return {board_.spread ? candidate.taken : 0,
            -candidate.links,
            std::popcount(candidate.numa_nodes),
            candidate.distance,
            broken,
            board_.spread ? 0 : candidate.free,
            candidate.nic_distance};
  }

  void consider(const Candidate& candidate) {
    if (candidate.free < count_) return;
    const auto ranked = rank(candidate);
    const bool better = !best_ || ranked < best_->rank;
    if (!better && best_->legal) return;  // Which spares most candidates the dearer test.
    const bool legal = is_legal(candidate.set, board_.groups);
    if (!best_ || (legal == best_->legal ? better : legal)) best_ = {candidate.set, legal, ranked};
  }

  void try_all(const Candidate& candidate, Mask others, int sites) {
    if (sites == 0) {
      consider(candidate);
      return;
    }
    for (int left = std::popcount(others); left >= sites; --left) {
      const auto site = lowest(others);
      others &= others - 1;
      try_all(with(candidate, site), others, sites - 1);
    }
  }

  // Adds the best group or site at a time: legal if possible, then as large as possible.
  Candidate grow(int sites) const {
    auto pieces = board_.groups;
    for (Mask rest = optional_; rest != 0; rest &= rest - 1) pieces.push_back(only(lowest(rest)));
    const int size = std::popcount(required_.set) + sites;
    auto candidate = required_;
    while (std::popcount(candidate.set) < size) {
      std::optional<std::tuple<bool, int, Rank>> best;
      auto next = candidate;
      for (const Mask piece : pieces) {
        const Mask added = piece & ~candidate.set;
        if (added == 0 || !within(added, optional_) || std::popcount(candidate.set | added) > size) continue;
        auto grown = candidate;
        for (Mask rest = added; rest != 0; rest &= rest - 1) grown = with(grown, lowest(rest));
        const std::tuple key(!is_legal(grown.set, board_.groups), -grown.free, rank(grown));
        if (best && *best <= key) continue;
        best = key;
        next = grown;
      }
      candidate = next;
    }
    return candidate;
  }

  const Board& board_;
  int count_;
  Candidate required_;
  Mask optional_ = 0;
  Mask untouched_ = 0;
  std::vector<Mask> whole_groups_;
  std::optional<Best> best_;
};

}  // namespace

bool is_legal(Mask set, const std::vector<Mask>& groups) {
  if (groups.empty() || std::popcount(set) <= 1) return true;
  Mask grouped = 0;
  for (const Mask group : groups) grouped |= group;
  return within(set, grouped) && splits_into_groups(set, groups, 0);
}

std::optional<Mask> best_sites(const Board& board, int count) {
  Search search(board, count);
  int spare = count;
  int shortfall = count;
  std::vector<int> supplies;
  for (const auto& site : board.sites) {
    spare -= site.required;
    if (site.required > 0) {
      shortfall -= site.free;
    } else if (site.free > 0) {
      supplies.push_back(site.free);
    }
  }
  std::ranges::sort(supplies, std::greater());
  int fewest = 0;
  for (const int supply : supplies) {
    if (shortfall > 0) ++fewest;
    shortfall -= supply;
  }
  const int most = std::min(spare, search.optional_sites());

  std::optional<Mask> illegal;
  for (int step = 0; step <= most - fewest; ++step) {
    const auto best = search.adding(board.spread ? most - step : fewest + step);
    if (best && best->legal) return best->set;
    if (best && !illegal) illegal = best->set;
  }
  return illegal;
}

}  // namespace gputend::placement

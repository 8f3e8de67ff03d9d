#pragma once

#include <cstdint>
#include <optional>
#include <vector>

// The choice itself, on numbers alone. A site is a GPU, or a bundle of them, that has units to give.
namespace gputend::placement {

using Mask = std::uint64_t;  // of sites
inline constexpr int kMostSites = 63;
// In a group that lacks a member, and in no set.
inline constexpr Mask kAbsentSite = Mask{1} << kMostSites;

constexpr Mask only(std::size_t site) { return Mask{1} << site; }

struct Site {
  int free = 0;
  int required = 0;  // of the free ones
  int taken = 0;
  Mask numa_nodes = 0;
  int nic_distance = 0;
  std::vector<int> links;  // to each site, as are the distances
  std::vector<int> distances;
};

struct Board {
  std::vector<Site> sites;
  std::vector<Mask> groups;  // without any, every set is legal
  std::vector<Mask> worth_keeping;
  bool spread = false;
};

// Whole, disjoint groups and a rest that lies inside one group; or one site alone.
bool is_legal(Mask set, const std::vector<Mask>& groups);

// The sites from which to take `count` units, at least one from each. Candidates rank by: legal; fewest sites
// or, to spread, most and then least used; most links; fewest NUMA nodes; shortest PCIe paths; most groups
// left whole; tightest fit, unless spreading; nearest NICs; lowest numbers.
// Exact for up to 16 sites with free units. Beyond that, large sets are grown greedily.
std::optional<Mask> best_sites(const Board& board, int count);

}  // namespace gputend::placement

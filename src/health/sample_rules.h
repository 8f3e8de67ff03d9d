#pragma once

#include "health/findings.h"
#include "model/identity.h"

// The rules that look at a GPU's readings, by subject.
namespace gputend {

void judge_memory(Findings& findings, Vendor vendor, const Sample& sample);
void judge_heat(Findings& findings, const Sample& sample);
void judge_pcie(Findings& findings, const Readings& readings);

// What the other GPUs say of one GPU's links.
struct Neighbours {
  int links_expected = 0;    // 0 where they say nothing
  bool one_is_away = false;  // and so may be the dead end of a link
};
void judge_links(Findings& findings, const Sample& sample, Neighbours neighbours);

struct Peer {
  const Identity* identity;
  const Sample* sample;  // null unless fresh
};
Neighbours neighbours_of(const Peer& gpu, std::span<const Peer> node);

}  // namespace gputend

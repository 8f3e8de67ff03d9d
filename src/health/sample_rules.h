#pragma once

#include "health/findings.h"
#include "model/identity.h"

// The rules that look at a GPU's readings, by subject.
namespace gputend {

void judge_memory(Findings& findings, Vendor vendor, const Sample& sample);
void judge_heat(Findings& findings, const Sample& sample);
void judge_pcie(Findings& findings, const Readings& readings);

// `expected` is from links_expected().
void judge_links(Findings& findings, const Sample& sample, int expected);

struct Peer {
  const Identity* identity;
  const Sample* sample;
};
// How many links the other GPUs of the node say that this one should have up; 0 where they say nothing.
int links_expected(const Peer& gpu, std::span<const Peer> node);

}  // namespace gputend

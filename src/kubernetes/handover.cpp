#include "kubernetes/handover.h"

namespace gputend::kubernetes {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeToRecordAGrant = 3s;
constexpr auto kTimeToLearnOfPods = 15s;

bool is_on_offer(const Snapshot& snapshot, const Holding& holding) {
  const auto* const resource = snapshot.offering->find(holding.resource);
  return resource != nullptr && resource->find(holding.id) != nullptr;
}

}  // namespace

bool Handover::needs_holdings(const Snapshot& snapshot, Instant now) const {
  const std::scoped_lock lock(mutex_);
  return checked_ != snapshot.offering || now < doubt_until_ ||
         std::ranges::any_of(
             held_,
             [&](const auto& entry) {
               return !is_on_offer(snapshot, entry.first) && !snapshot.parts_of(entry.first.id).empty();
             });
}

void Handover::note_holdings(const Snapshot& snapshot, const std::optional<std::set<Holding>>& holdings,
                             Instant now) {
  const std::scoped_lock lock(mutex_);
  checked_ = snapshot.offering;
  if (!holdings) return;
  std::erase_if(held_, [&](const auto& entry) { return now >= std::max(entry.second, doubt_until_); });
  for (const auto& holding : *holdings) held_.try_emplace(holding);
}

void Handover::note_grant(const Holding& holding, Instant now) {
  const std::scoped_lock lock(mutex_);
  held_[holding] = now + kTimeToRecordAGrant;
}

void Handover::note_kubelet_start(Instant when) {
  const std::scoped_lock lock(mutex_);
  doubt_until_ = when + kTimeToLearnOfPods;
}

std::optional<Holding> Handover::held_as(const Snapshot& snapshot, const Resource& resource,
                                         const Offer& offer) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [holding, certain_until] : held_) {
    const bool still_shared =
        holding.resource == resource.name && contains(holding.id, kReplicaMark) &&
        contains(offer.id, kReplicaMark) &&
        holding.id.starts_with(offer.id.substr(0, offer.id.find(kReplicaMark) + kReplicaMark.size()));
    if (still_shared || is_on_offer(snapshot, holding)) continue;
    const auto parts = snapshot.parts_of(holding.id);
    if (std::ranges::find_first_of(parts, offer.parts, &Part::overlaps) != parts.end()) return holding;
  }
  return std::nullopt;
}

bool Handover::covers(const Snapshot& snapshot) const {
  const std::scoped_lock lock(mutex_);
  return checked_ == snapshot.offering;
}

}  // namespace gputend::kubernetes

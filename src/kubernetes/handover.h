#pragma once

#include <map>
#include <mutex>

#include "model/snapshot.h"

namespace gputend::kubernetes {

// The kubelet keeps its books by resource name and id. When a GPU gets another of either, the kubelet takes
// it for free, although a pod may still hold it. This withholds such devices. Safe from any thread.
class Handover {
 public:
  // Whether the kubelet should be asked who holds what: the offering is new, or an answer may have changed.
  bool needs_holdings(const Snapshot& snapshot, Instant now) const;

  // The kubelet's answer, from after that offering was made. Without one, pods are taken to hold all that we
  // have ever granted or heard of.
  void note_holdings(const Snapshot& snapshot, const std::optional<std::set<Holding>>& holdings, Instant now);
  void note_grant(const Holding& holding, Instant now);
  // For a while after its start, a kubelet may not have heard of its pods yet.
  void note_kubelet_start(Instant when);

  // The old name under which a pod holds this device, if one does.
  std::optional<Holding> held_as(const Snapshot& snapshot, const Resource& resource,
                                 const Offer& offer) const;
  // Whether what is known of holdings is recent enough for this offering.
  bool covers(const Snapshot& snapshot) const;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Offering> checked_;
  std::map<Holding, Instant> held_;  // with the time until which that is certain, whatever the kubelet says
  Instant doubt_until_;
};

}  // namespace gputend::kubernetes

#pragma once

#include <span>

#include "model/snapshot.h"

// Which claim gets which GPUs, and when. Pure.
namespace gputend::batch {

// Healthy, and being read, so that a stray process would show.
bool is_fit(const Snapshot& snapshot, const Offer& offer);
// Fit, and neither held nor used by a stray process.
bool is_available(const Snapshot& snapshot, const Resource& resource, const Offer& offer);

// The one that is named or, without a name, all but those of declared accelerators.
std::vector<const Resource*> resources_for(const Snapshot& snapshot, const std::string& name);

// Fails for a claim that this node could not serve if it were idle and well.
Result<> check_possible(const Snapshot& snapshot, const Claim& claim);

// The shares that the claim gets now, or why it waits. It gets nothing of a resource that a claim ahead of it
// waits for, so that small claims cannot starve a large one; but one that waits for a repair, or for a stray
// process to end, holds nobody up. On the GPUs in `just_released`, strays are taken to be on their way out.
Result<std::vector<Share>> take_turn(const Snapshot& snapshot, const Claim& claim,
                                     std::span<const Claim* const> ahead,
                                     const std::set<std::string>& just_released);

// The same where the scheduler has chosen: by device id, index, UUID or PCI address, or as "gpu3".
Result<std::vector<Share>> take_named(const Snapshot& snapshot, const std::vector<std::string>& names);

}  // namespace gputend::batch

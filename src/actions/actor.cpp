#include "actions/actor.h"

#include <algorithm>

#include "actions/site_command.h"
#include "base/log.h"

namespace gputend::actions {

using namespace std::chrono_literals;
using enum Switch;

Actor::Actor(AgentApi& agent, std::unique_ptr<ClusterApi> cluster, std::string node_name,
             ActionSettings settings)
    : agent_(agent),
      cluster_(std::move(cluster)),
      node_name_(std::move(node_name)),
      configured_(std::move(settings)) {
  subscription_ = agent_.on_change([this] { worker_.wake(); });
  worker_.start([this](const std::stop_token& stop) { return step(stop); });
}

void Actor::configure(const ActionSettings& settings) {
  const std::scoped_lock lock(mutex_);
  configured_ = settings;
  worker_.wake();
}

Duration Actor::step(const std::stop_token& stop) {
  {
    const std::scoped_lock lock(mutex_);
    settings_ = configured_;
  }
  const auto snapshot = agent_.snapshot();
  if (!snapshot->settled()) return 1h;
  if (cluster_) cluster_->stop_on(stop);

  // The hold counts from when this agent first saw the fault, however old that is.
  const auto cases = find_cases(*snapshot, settings_);
  std::map<std::string, Progress> current;
  std::vector<Case> due;
  Duration wait = cases.empty() ? 1h : std::min<Duration>(settings_.lease_duration / 3, 30s);
  for (const auto& found : cases) {
    const auto& progress = current[found.key()] =
        progress_.try_emplace(found.key(), Progress{.first_seen = Clock::now()}).first->second;
    const auto left = time_until(progress.first_seen + settings_.hold);
    if (left == 0ms) due.push_back(found);
    if (left > 0ms) wait = std::min(wait, left);
  }
  progress_ = std::move(current);
  if (Clock::now() < next_attempt_) return time_until(next_attempt_);

  const auto outcome = act(*snapshot, cases, due, stop);
  // With every action off, all that can fail is looking for a taint that an earlier run left.
  const bool asked = settings_.taint != kOff || settings_.evict != kOff || settings_.command != kOff;
  agent_.report_problem("actions", outcome || !asked ? "" : outcome.error().message);
  if (outcome || !cluster_) return wait;
  next_attempt_ = Clock::now() + cluster_->retry_delay();
  return time_until(next_attempt_);
}

Result<> Actor::act(const Snapshot& snapshot, const std::vector<Case>& cases, const std::vector<Case>& due,
                    const std::stop_token& stop) {
  const bool taint = settings_.taint == kOn && !cases.empty();
  const bool disrupt = !due.empty() && (settings_.evict == kOn || settings_.command == kOn);
  // A taint is lifted whether or not it is our turn, and before the turn is given up.
  if (cluster_ && !taint) GPUTEND_TRY(keep_taint(false));
  const auto turn = keep_turn(taint || disrupt);
  const bool may = turn.value_or(false);

  if (settings_.taint == kDryRun) {
    for (const auto& found : cases) rehearse(found, "taint", "taint the node");
  }
  Result<> outcome;
  if (cluster_ && taint && may) outcome = keep_taint(true);
  if (cluster_ && settings_.evict != kOff && !due.empty()) {
    if (auto evicted = evict(snapshot, due, may); !evicted) outcome = evicted;
  }
  for (const auto& found : due) run_command(snapshot, found, may, stop);

  GPUTEND_TRY(turn);
  if ((taint || disrupt) && !may)
    return fail("waiting for a turn: {} acting already",
                count_of(static_cast<unsigned>(settings_.max_nodes), "other node"));
  if (!cluster_ && (settings_.taint != kOff || settings_.evict != kOff))
    return fail("taint and evict need `serve --kubernetes`");
  return outcome;
}

Result<bool> Actor::keep_turn(bool wanted) {
  if (!cluster_) return wanted;
  if (!wanted) {
    const bool acts = settings_.taint == kOn || settings_.evict == kOn || settings_.command == kOn;
    if (has_turn_.value_or(acts)) GPUTEND_TRY(cluster_->end_turn(settings_));
    has_turn_ = false;
    return false;
  }
  if (has_turn_ == true && Clock::now() < renew_at_) return true;
  auto taken = cluster_->take_turn(settings_);
  GPUTEND_TRY(taken);
  has_turn_ = *taken;
  renew_at_ = Clock::now() + settings_.lease_duration / 4;
  return taken;
}

Result<> Actor::keep_taint(bool wanted) {
  if (tainted_ == wanted) return {};
  const auto changed = cluster_->set_taint(wanted);
  GPUTEND_TRY(changed);
  tainted_ = wanted;
  if (*changed) log::warn("{} the node", wanted ? "tainted" : "untainted");
  if (*changed && wanted) agent_.count_action("taint", "done");
  return {};
}

Result<> Actor::evict(const Snapshot& snapshot, const std::vector<Case>& due, bool may) {
  auto workloads = cluster_->workloads(snapshot);
  GPUTEND_TRY(workloads);
  Result<> outcome;
  for (const auto& found : due) {
    std::map<std::string, Workload> pods;
    for (const auto* gpu : found.gpus) {
      for (const auto& workload : (*workloads)[gpu->index]) pods[workload.pod_name()] = workload;
    }
    for (const auto& [name, workload] : pods) {
      if (settings_.evict == kDryRun) rehearse(found, "evict", "evict " + name);
      if (settings_.evict != kOn || !may || progress_.at(found.key()).done.contains(name)) continue;
      const auto evicted = cluster_->evict(workload);
      agent_.count_action("evict", evicted ? "done" : "failed");
      if (!evicted) {
        outcome = evicted;
        continue;
      }
      log::warn("evicted {} for {}", name, found.fault->rule);
      for (auto& [key, progress] : progress_) progress.done.insert(name);
    }
  }
  return outcome;
}

void Actor::run_command(const Snapshot& snapshot, const Case& found, bool may, const std::stop_token& stop) {
  if (settings_.command == kDryRun) rehearse(found, "command", "run " + join(settings_.program, " "));
  if (settings_.command != kOn || !may || found.fault->acted_on || stop.stop_requested()) return;
  // An earlier command may have taken long, or mended it.
  const auto latest = agent_.snapshot();
  if (std::ranges::count(find_cases(*latest, settings_), found.key(), &Case::key) == 0) return;

  // Marked first: a command that reboots the node or kills us must not be run again.
  agent_.mark_acted_on(found.owner, *found.fault);
  log::warn("running {} for {}", settings_.program.front(), found.fault->rule);
  const auto outcome = run_site_command(settings_.program, case_json(found, snapshot, node_name_),
                                        settings_.command_timeout, stop);
  agent_.report_problem("command", outcome ? "" : outcome.error().message);
  agent_.count_action("command", outcome ? "done" : "failed");
}

void Actor::rehearse(const Case& found, const std::string& action, const std::string& what) {
  if (!progress_.at(found.key()).done.insert(what).second) return;
  log::warn("dry run: would {} for {}", what, found.fault->rule);
  agent_.count_action(action, "dry-run");
}

}  // namespace gputend::actions

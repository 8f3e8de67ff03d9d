#include "kubernetes/node_writer.h"

#include "base/environment.h"
#include "base/text.h"
#include "kubernetes/event_queue.h"
#include "kubernetes/marks.h"
#include "kubernetes/node_watch.h"
#include "kubernetes/pod_index.h"

namespace gputend::kubernetes {
namespace {

using namespace std::chrono_literals;

// The Node is read after half of this time at the earliest, and its condition then gets a heartbeat.
constexpr Duration kRecheck = 5min;
constexpr auto kFreshHeartbeat = 2min;
constexpr auto kPatienceForPodNames = 4s;

// Null when the Node is as it should be.
Json label_patch(const Json& node, const Labels& wanted) {
  const auto labels = node.at("metadata").value("labels", Json::object());
  const auto owned_before = annotation_of(node, kOwnedAnnotation);
  const auto ours = split(owned_before, ',');

  Json patch;
  std::vector<std::string> owned;
  for (const auto& [key, value] : wanted) {
    if (labels.contains(key) && std::ranges::find(ours, key) == ours.end()) continue;
    owned.push_back(key);
    if (labels.value(key, "") != value) patch["labels"][key] = value;
  }
  for (const auto view : ours) {
    const std::string key(view);
    if (!wanted.contains(key) && labels.contains(key)) patch["labels"][key] = nullptr;
  }
  if (join(owned, ",") != owned_before) patch["annotations"][kOwnedAnnotation] = or_null(join(owned, ","));
  const auto release = environment("GPUTEND_RELEASE");
  if (!release.empty() && release != annotation_of(node, kReleaseAnnotation))
    patch["annotations"][kReleaseAnnotation] = release;
  return patch;
}

bool shows(const Json& condition, const Condition& wanted) {
  return wanted == Condition{condition.value("status", ""), condition.value("reason", ""),
                             condition.value("message", "")};
}

// The server fills in neither time.
Json condition_patch(const Json& old, const Condition& wanted) {
  const auto now = format_time(wall_now());
  const auto since = old.value("status", "") == wanted.status ? old.value("lastTransitionTime", now) : now;
  const Json condition = {{"type", kConditionType},   {"status", wanted.status},
                          {"reason", wanted.reason},  {"message", wanted.message},
                          {"lastHeartbeatTime", now}, {"lastTransitionTime", since}};
  return {{"status", {{"conditions", Json::array({condition})}}}};
}

}  // namespace

NodeWriter::NodeWriter(AgentApi& agent, NodeAccess node, KubernetesSettings settings)
    : agent_(agent),
      node_(std::move(node)),
      settings_(std::move(settings)),
      api_(std::make_unique<ApiClient>(node_.kubeconfig)),
      events_(std::make_unique<EventQueue>()) {
  subscription_ = agent_.on_change(worker_);
  node_subscription_ = node_.watch->on_change(worker_);
  worker_.start([this](const std::stop_token& stop) {
    api_->stop_on(stop);
    return step();
  });
}

NodeWriter::~NodeWriter() = default;

void NodeWriter::sign_off() {
  worker_.stop();
  if (!written_ || written_->second.status != "True") return;
  std::stop_source deadline;
  Worker timer;
  timer.start([&, end = Clock::now() + 2s](const std::stop_token&) -> Duration {
    if (Clock::now() < end) return time_until(end);
    deadline.request_stop();
    return 1h;
  });
  api_->stop_on(deadline.get_token());
  const Condition unknown{"Unknown", "AgentStopped", "gputend has stopped, so nothing judges the GPUs"};
  static_cast<void>(
      api_->strategic_patch(node_.path() + "/status", condition_patch(Json::object(), unknown)));
}

Duration NodeWriter::step() {
  const auto snapshot = agent_.snapshot();
  if (!snapshot->settled()) return kRecheck;
  remember_pod_uids(*snapshot);
  const bool queued = queue_events(*snapshot);
  if (Clock::now() < next_attempt_) return time_until(next_attempt_);

  const Wanted wanted(node_labels(*snapshot, settings_.vendor_labels), node_condition(*snapshot));
  auto outcome =
      wanted != written_ || Clock::now() >= next_check_ || needs_repair() ? write(wanted) : Result<>();
  if (outcome) outcome = events_->post(*api_, node_);
  agent_.report_problem("node", outcome ? "" : outcome.error().message);
  if (outcome && !queued) return 50ms;
  // Nothing wakes us when the agent stalls, or when it recovers.
  if (outcome) return std::min<Duration>(time_until(repair_due_.value_or(next_check_)), 30s);
  next_attempt_ = Clock::now() + api_->retry_delay();
  return time_until(next_attempt_);
}

bool NodeWriter::queue_events(const Snapshot& snapshot) {
  if (!revision_) noticed_ = open_faults(snapshot);
  std::ranges::copy_if(*snapshot.fault_changes, std::back_inserter(noticed_),
                       [&](const FaultChange& change) { return revision_ && change.revision > *revision_; });
  revision_ = snapshot.revision;
  const auto& history = *snapshot.history;
  // A new agent tells what its predecessor may have had no time for.
  for (auto entry = std::ranges::upper_bound(history, told_entry_, {}, &HistoryEntry::id);
       entry != history.end(); ++entry) {
    told_entry_ = (*entry)->id;
    if (auto notice = node_notice(**entry); notice && wall_now() - notice->time < kRecheck)
      events_->add(std::move(*notice));
  }
  for (; !noticed_.empty(); noticed_.erase(noticed_.begin())) {
    auto& change = noticed_.front();
    // An event is written once, so it waits for the kubelet's next word on who holds the GPU.
    if (!change.ended && snapshot.kubelet.asked < change.noticed &&
        Clock::now() - change.noticed < kPatienceForPodNames)
      break;
    for (const auto* gpu : snapshot.gpus_affected_by(change.component)) {
      for (const auto& workload : gpu->workloads) {
        if (!workload.pod.empty() && concerns_present_pods(change))
          change.fault.held_by.insert(workload.holder());
      }
    }
    events_->add(node_notice(change));
    for (auto& notice : pod_notices(change, snapshot)) queue_for_pod(std::move(notice));
  }
  for (const auto& xid : snapshot.kubelet.xids) {
    if (std::ranges::count(queued_xids_, xid) == 0) queue_for_pod(pod_notice(xid, snapshot));
  }
  queued_xids_ = snapshot.kubelet.xids;
  return noticed_.empty();
}

// The kubelet soon removes the directory that gives a deleted pod's uid, while we may still have to tell it.
void NodeWriter::remember_pod_uids(const Snapshot& snapshot) {
  std::set<std::string> pods;
  for (const auto& [name, workload] : snapshot.pods()) pods.insert(name);
  for (const auto& [gpu, departed] : snapshot.kubelet.departed) pods.insert(departed.begin(), departed.end());
  std::erase_if(pod_uids_, [&](const auto& entry) { return !pods.contains(entry.first); });
  if (pods.empty()) return;
  const PodIndex index(settings_.pod_logs_dir);
  for (const auto& pod : pods) {
    if (auto uid = index.uid_of(pod); !uid.empty()) pod_uids_[pod] = std::move(uid);
  }
}

// `kubectl describe` finds a pod's events by its uid.
void NodeWriter::queue_for_pod(Notice notice) {
  const auto known = pod_uids_.find(notice.pod);
  notice.pod_uid =
      known != pod_uids_.end() ? known->second : PodIndex(settings_.pod_logs_dir).uid_of(notice.pod);
  events_->add(std::move(notice));
}

// The watch lags behind our own writes, so only what stays wrong for a while counts.
bool NodeWriter::needs_repair() {
  const auto seen = node_.watch->latest();
  const auto is_intact = [&](const Wanted& wanted) {
    return guarded<bool>([&] {
             return label_patch(**seen, wanted.first).is_null() &&
                    shows(our_condition(**seen), wanted.second);
           })
        .value_or(true);
  };
  if (!written_ || !seen || !*seen || seen == repaired_ || is_intact(*written_)) {
    repair_due_.reset();
    return false;
  }
  const auto now = Clock::now();
  // Repairs slow down while they go on being needed, so that we do not race another writer.
  if (now - last_repair_ >= kRecheck) repair_delay_ = 1s;
  if (!repair_due_) repair_due_ = now + repair_delay_;
  if (now < *repair_due_) return false;
  repair_due_.reset();
  repaired_ = seen;
  last_repair_ = now;
  repair_delay_ = std::min(2 * repair_delay_, kRecheck / 2);
  return true;
}

Result<> NodeWriter::write(const Wanted& wanted) {
  written_.reset();
  repair_due_.reset();
  const auto node = api_->get(node_.path());
  GPUTEND_TRY(node);
  const auto patched = guarded<void>([&]() -> Result<> {
    events_->set_node_uid(node->at("metadata").value("uid", ""));
    const auto labels = label_patch(*node, wanted.first);
    const auto old = our_condition(*node);
    if (!labels.is_null()) GPUTEND_TRY(api_->merge_patch(node_.path(), {{"metadata", labels}}));
    // Times in one format and zone compare as text.
    const bool fresh = old.value("lastHeartbeatTime", "") >= format_time(wall_now() - kFreshHeartbeat);
    // A plain merge patch would replace the kubelet's conditions.
    if (!fresh || !shows(old, wanted.second))
      GPUTEND_TRY(api_->strategic_patch(node_.path() + "/status", condition_patch(old, wanted.second)));
    return {};
  });
  GPUTEND_TRY(patched);
  written_ = wanted;
  next_check_ = Clock::now() + api_->jittered(kRecheck);
  return {};
}

}  // namespace gputend::kubernetes

#include "kubernetes/pod_labels.h"

namespace gputend::kubernetes {

PodLabelReader::PodLabelReader(AgentApi& agent, Path kubeconfig, std::map<std::string, std::string> chosen)
    : agent_(agent), api_(std::move(kubeconfig)), chosen_(std::move(chosen)) {
  subscription_ = agent_.on_change(worker_);
  worker_.start([this](const std::stop_token& stop) {
    api_.stop_on(stop);
    return step();
  });
}

Duration PodLabelReader::step() {
  if (Clock::now() < next_attempt_) return time_until(next_attempt_);
  const auto snapshot = agent_.snapshot();
  const auto pods = snapshot->pods();
  const auto before = labels_;
  std::erase_if(labels_, [&](const auto& entry) { return !pods.contains(entry.first); });
  Result<> outcome;
  for (const auto& [name, workload] : pods) {
    if (outcome && !labels_.contains(name))
      outcome = guarded<void>([&, pod = workload] { return read(*pod); });
  }
  if (labels_ != before) agent_.set_pod_labels(labels_);
  problems_.report("pod_labels", outcome ? "" : outcome.error().message);
  if (outcome) return std::chrono::hours(1);
  next_attempt_ = Clock::now() + api_.retry_delay();
  return time_until(next_attempt_);
}

Result<> PodLabelReader::read(const Workload& workload) {
  const auto pod =
      api_.get(fmt::format("/api/v1/namespaces/{}/pods/{}", workload.pod_namespace, workload.pod));
  // A pod that was deleted by force may run on.
  if (!pod && pod.error().code != kNotFound) return Failure(pod.error());
  api_.note_success();
  const auto all = pod ? pod->at("metadata").value("labels", Json::object()) : Json::object();
  auto& labels = labels_[workload.pod_name()];
  for (const auto& [key, metric_label] : chosen_) labels[key] = printable(all.value(key, ""));
  return {};
}

}  // namespace gputend::kubernetes

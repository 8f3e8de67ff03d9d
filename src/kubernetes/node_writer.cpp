#include "kubernetes/node_writer.h"

#include "base/text.h"
#include "kubernetes/api_client.h"

namespace gputend::kubernetes {
namespace {

using namespace std::chrono_literals;

// Finds a Node that was created anew, or edited by hand.
constexpr Duration kRecheck = 5min;

// Lists the labels that we wrote. No other is ever changed, not even one with a name that we might have used.
constexpr const char* kOwnedAnnotation = "gputend/labels";

// Null when the Node is as it should be.
Json label_patch(const Json& metadata, const Labels& wanted) {
  const auto labels = metadata.value("labels", Json::object());
  const auto owned_before = metadata.value("annotations", Json::object()).value(kOwnedAnnotation, "");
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
  return patch;
}

}  // namespace

NodeWriter::NodeWriter(AgentApi& agent, const std::string& node_name, const Path& kubeconfig)
    : agent_(agent), node_path_("/api/v1/nodes/" + node_name), api_(std::make_unique<ApiClient>(kubeconfig)) {
  subscription_ = agent_.on_change([this] { worker_.wake(); });
  worker_.start([this](const std::stop_token& stop) {
    api_->stop_on(stop);
    return step();
  });
}

NodeWriter::~NodeWriter() = default;

Duration NodeWriter::step() {
  const auto snapshot = agent_.snapshot();
  if (!snapshot->settled()) return kRecheck;
  const auto wanted = node_labels(*snapshot);
  if (wanted == written_ && Clock::now() < next_check_) return time_until(next_check_);
  if (Clock::now() < next_attempt_) return time_until(next_attempt_);

  const auto outcome = write(wanted);
  agent_.report_problem("node", outcome ? "" : outcome.error().message);
  if (!outcome) {
    written_.reset();
    next_attempt_ = Clock::now() + api_->retry_delay();
    return time_until(next_attempt_);
  }
  written_ = wanted;
  next_check_ = Clock::now() + api_->jittered(kRecheck);
  return time_until(next_check_);
}

Result<> NodeWriter::write(const Labels& wanted) {
  const auto node = api_->get(node_path_);
  GPUTEND_TRY(node);
  try {
    const auto patch = label_patch(node->at("metadata"), wanted);
    if (!patch.is_null()) GPUTEND_TRY(api_->merge_patch(node_path_, {{"metadata", patch}}));
    return {};
  } catch (const Json::exception& error) {
    return fail("cannot read {}: {}", node_path_, error.what());
  }
}

}  // namespace gputend::kubernetes

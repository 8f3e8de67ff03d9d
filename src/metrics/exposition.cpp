#include "metrics/exposition.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <sstream>

#include "metrics/catalogue.h"

namespace gputend::metrics {
namespace {

prometheus::MetricFamily collect(const Metric& metric, const Snapshot& snapshot) {
  prometheus::MetricFamily family{
      .name = metric.name,
      .help = metric.help,
      .type = metric.is_counter() ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge};
  std::vector<prometheus::ClientMetric::Label> common;
  const Emit emit = [&](double value, std::vector<std::string> labels) {
    auto& series = family.metric.emplace_back();
    series.counter.value = series.gauge.value = value;
    series.label = common;
    for (std::size_t i = 0; i < labels.size(); ++i)
      series.label.push_back({metric.labels.at(i), std::move(labels[i])});
  };
  if (metric.of_node) {
    metric.of_node(snapshot, emit);
    return family;
  }
  for (const auto& gpu : snapshot.gpus) {
    common = {{"gpu", std::to_string(gpu.index)}, {"uuid", gpu.identity.id()}};
    metric.of_gpu(gpu, emit);
  }
  return family;
}

}  // namespace

std::string Exposition::text(const std::shared_ptr<const Snapshot>& snapshot) {
  const std::scoped_lock lock(mutex_);
  if (snapshot != rendered_) {
    std::ostringstream out;
    std::vector<prometheus::MetricFamily> one(1);
    for (const auto& metric : catalogue()) {
      one.front() = collect(metric, *snapshot);
      if (!one.front().metric.empty()) prometheus::TextSerializer().Serialize(out, one);
    }
    text_ = std::move(out).str();
    rendered_ = snapshot;
  }
  return text_;
}

}  // namespace gputend::metrics

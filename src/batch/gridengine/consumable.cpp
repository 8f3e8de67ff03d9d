#include "batch/gridengine/consumable.h"

#include "batch/gridengine/load.h"

namespace gputend::batch::gridengine {

Consumable::Consumable(Master master, std::string host) : master_(std::move(master)), host_(std::move(host)) {
  worker_.start([this](const std::stop_token& stop) { return step(stop); });
}

void Consumable::keep_at(int capacity) {
  if (wanted_.exchange(capacity) != capacity) worker_.wake();
}

std::optional<int> Consumable::capacity() const {
  const int known = known_;
  return known != kUnknown ? std::optional(known) : std::nullopt;
}

Duration Consumable::step(const std::stop_token& stop) {
  using namespace std::chrono_literals;
  const int wanted = wanted_;
  if (wanted == kUnknown) return 24h;
  auto host = master_.show("-se", host_, stop);
  if (!host) return 30s;
  known_ =
      parse_integer<int>(value_in((*host)["complex_values"], kConsumable).value_or("")).value_or(kUnknown);
  if (known_ != kUnknown && known_ != wanted &&
      master_.run(
          {"qconf", "-mattr", "exechost", "complex_values", fmt::format("{}={}", kConsumable, wanted), host_},
          stop))
    known_ = wanted;
  return known_ == wanted ? 10min : 1min;
}

}  // namespace gputend::batch::gridengine

#include "agent/agent.h"

#include <poll.h>

#include <algorithm>
#include <thread>

#include "agent/announce.h"
#include "base/log.h"

namespace gputend {
namespace {

using namespace std::chrono_literals;

// The GPUs of one beat report within moments of each other; judging them together costs an eighth.
constexpr auto kGatherTime = 5ms;

std::vector<Vendor> vendors_of(const std::vector<std::unique_ptr<Source>>& sources) {
  std::vector<Vendor> vendors(sources.size());
  std::ranges::transform(sources, vendors.begin(), &Source::vendor);
  return vendors;
}

}  // namespace

Agent::Agent(const NodeSettings& settings, std::vector<std::unique_ptr<Source>> sources,
             NodeRecord remembered, std::optional<Store> store)
    : interval_(settings.interval),
      sources_(std::move(sources)),
      node_(settings, vendors_of(sources_), std::move(remembered), Clock::now()),
      store_(std::move(store)) {
  step();
}

void Agent::run_until_settled(Instant deadline) {
  while (!snapshot()->settled() && Clock::now() < deadline) {
    wait(std::min({time_until(deadline), interval_, Duration(100ms)}), -1);
    step();
  }
}

void Agent::run_until_readable(int stop_fd) {
  // A little longer than the beat, so that the samples wake us and the timer does not.
  while (wait(std::min<Duration>(interval_, 1s) + 2 * kGatherTime, stop_fd)) step();
}

bool Agent::wait(Duration limit, int stop_fd) {
  std::vector<pollfd> fds = {{.fd = stop_fd, .events = POLLIN, .revents = 0}};
  for (const auto& source : sources_) fds.push_back({.fd = source->fd(), .events = POLLIN, .revents = 0});
  const int ready = ::poll(fds.data(), fds.size(), static_cast<int>(limit.count()));
  if (fds.front().revents != 0) return false;
  if (ready > 0) std::this_thread::sleep_for(kGatherTime);
  return true;
}

void Agent::step() {
  const std::scoped_lock lock(mutex_);
  const auto now = Clock::now();
  for (const auto& source : sources_) {
    for (const auto& report : source->collect(now)) {
      if (const auto* crashed = std::get_if<Crashed>(&report)) {
        log::warn("{}: {}{}", name_of(source->vendor()), crashed->reason,
                  crashed->while_reading ? " while reading " + crashed->while_reading->str() : "");
      }
      node_.apply(source->vendor(), report, now);
    }
  }
  publish();
  for (const auto& source : sources_) {
    if (node_.take_restart_request(source->vendor(), now)) source->restart();
  }
}

void Agent::publish() {
  const auto now = read_clocks();
  auto next = std::make_shared<Snapshot>(node_.judge(now));
  save(now.steady);  // First, so that a fault that anyone has seen survives a kill.
  next->problems = problems_;
  const auto previous = snapshot();
  {
    const std::scoped_lock lock(snapshot_mutex_);
    snapshot_ = next;
  }
  if (!verdicts_differ(*previous, *next)) return;
  for (const auto& wake : listeners_) wake();
  announce(*previous, *next);
}

void Agent::save(Instant now) {
  if (!store_ || !node_.numbered() || saved_ == node_.record() || now < next_save_attempt_) return;
  if (const auto saved = store_->save(node_.record()); saved) {
    saved_ = node_.record();
    const auto& aside = store_->kept_aside();
    set_problem("state", aside.empty() ? "" : "the state database was corrupt and is kept as " + aside);
  } else {
    saved_.reset();
    next_save_attempt_ = now + 5 * interval_;
    set_problem("state", saved.error().message + "; faults will not outlive this agent");
  }
}

std::shared_ptr<const Snapshot> Agent::snapshot() const {
  const std::scoped_lock lock(snapshot_mutex_);
  return snapshot_;
}

AgentApi::Subscription Agent::on_change(std::function<void()> wake) {
  const std::scoped_lock lock(mutex_);
  const auto entry = listeners_.insert(listeners_.end(), std::move(wake));
  return {nullptr, [this, entry](void*) {
            const std::scoped_lock leaving(mutex_);
            listeners_.erase(entry);
          }};
}

Result<int> Agent::inject(const std::string& gpu, const Drill& drill) {
  const std::scoped_lock lock(mutex_);
  auto index = node_.inject(gpu, drill);
  publish();
  return index;
}

Result<int> Agent::clear(const std::string& gpu) {
  const std::scoped_lock lock(mutex_);
  auto index = node_.clear(gpu);
  publish();
  return index;
}

void Agent::report_problem(const std::string& part, const std::string& message) {
  const std::scoped_lock lock(mutex_);
  if (set_problem(part, message)) publish();
}

bool Agent::set_problem(const std::string& part, const std::string& message) {
  if (message.empty()) {
    if (problems_.erase(part) == 0) return false;
    log::info("{}: working again", part);
  } else {
    if (std::exchange(problems_[part], message) == message) return false;
    log::warn("{}: {}", part, message);
  }
  return true;
}

}  // namespace gputend

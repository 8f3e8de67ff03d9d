#include "agent/agent.h"

#include <poll.h>

#include <algorithm>
#include <thread>

#include "agent/announce.h"
#include "base/log.h"
#include "health/rules.h"

namespace gputend {
namespace {

using namespace std::chrono_literals;

// The GPUs report within moments of each other. Waiting this long after the first judges them all in one
// pass.
constexpr auto kGatherTime = 5ms;
constexpr std::size_t kMostFaultChanges = 100;
// One step of a test or a repair may make the next one due. What is left after these waits for the next
// snapshot.
constexpr int kMostRounds = 4;
// The agent publishes at least once a second, and waits for the disk for 2 s at most.
constexpr auto kSnapshotLifetime = 10s;
constexpr auto kLongestSavePause = 5s;

std::vector<Vendor> vendors_of(const std::vector<std::unique_ptr<Source>>& sources) {
  std::vector<Vendor> vendors(sources.size());
  std::ranges::transform(sources, vendors.begin(), &Source::vendor);
  return vendors;
}

std::set<PciAddress> hung_gpus(const Snapshot& snapshot, Vendor vendor) {
  const auto is_hang = [](const Fault& fault) { return is_of(fault, Rule::kGpuHung) && !fault.injected; };
  std::set<PciAddress> hung;
  for (const auto& gpu : snapshot.gpus) {
    if (gpu.identity.vendor == vendor && std::ranges::any_of(gpu.faults, is_hang))
      hung.insert(gpu.identity.pci);
  }
  return hung;
}

std::shared_ptr<const std::vector<FaultChange>> with_fault_changes(const Snapshot& before,
                                                                   const Snapshot& after) {
  auto changes = *before.fault_changes;
  std::ranges::move(fault_changes(before, after), std::back_inserter(changes));
  if (changes.size() > kMostFaultChanges) changes.erase(changes.begin(), changes.end() - kMostFaultChanges);
  return std::make_shared<std::vector<FaultChange>>(std::move(changes));
}

std::shared_ptr<const Snapshot> without_readings(Snapshot snapshot) {
  for (auto& gpu : snapshot.gpus) {
    gpu.sample = nullptr;
    gpu.unread_because = "the agent has stalled";
  }
  for (auto& port : snapshot.nics) port.sample.reset();
  snapshot.problems["agent"] = "it has stalled, and has no current readings";
  return std::make_shared<Snapshot>(std::move(snapshot));
}

}  // namespace

Agent::Agent(const NodeSettings& settings, const PlacementSettings& placement, Parts parts,
             StoredState remembered)
    : interval_(settings.interval),
      parts_(std::move(parts)),
      node_(settings, vendors_of(parts_.sources), remembered, Clock::now()),
      planner_(parts_.topology_source, placement),
      jobs_(std::move(parts_.jobs.running), parts_.jobs.last_number, read_clocks()),
      stored_cursor_(std::move(remembered.events.log_cursor)) {
  detach_sources();
  for (const auto& source : parts_.sources) source->declare(placement.accelerators);
  step();
}

void Agent::run_until_settled(Instant deadline) {
  for (Duration pause{}; !snapshot()->settled() && Clock::now() < deadline; pause = step()) {
    wait(std::min({time_until(deadline), pause, Duration(100ms)}), -1);
  }
}

void Agent::run_until_readable(int fd) {
  while (wait(step(), fd)) continue;
}

void Agent::run_until(Instant deadline) {
  while (Clock::now() < deadline) wait(std::min(step(), time_until(deadline)), -1);
  step();
}

bool Agent::wait(Duration limit, int stop_fd) {
  std::vector<pollfd> fds;
  const auto watch = [&](int fd) { fds.push_back({.fd = fd, .events = POLLIN, .revents = 0}); };
  watch(stop_fd);
  watch(mailbox_.fd());
  for (const auto& source : parts_.sources) watch(source->fd());
  if (parts_.host) watch(parts_.host->fd());
  if (parts_.kernel_log) watch(parts_.kernel_log->fd());
  // Most commands change nothing, such as those of jobs that go on waiting, and are no reason to take a step.
  const auto deadline = Clock::now() + limit;
  const auto is_ready = [](const pollfd& fd) { return fd.revents != 0; };
  while (!step_due_ && ::poll(fds.data(), fds.size(), static_cast<int>(time_until(deadline).count())) > 0) {
    if (is_ready(fds[0])) return false;
    if (is_ready(fds[1])) mailbox_.run_all();
    const bool has_reports = std::any_of(fds.begin() + 2, fds.end(), is_ready);
    if (has_reports && limit > kGatherTime) std::this_thread::sleep_for(kGatherTime);
    if (has_reports || Clock::now() >= deadline) break;
  }
  return true;
}

Duration Agent::step() {
  step_due_ = false;
  const auto now = read_clocks();
  for (const auto& source : parts_.sources) {
    for (const auto& report : source->collect(now.steady)) {
      if (const auto* crashed = std::get_if<Crashed>(&report)) {
        log::warn("{}: {}{}", name_of(source->vendor()), crashed->reason,
                  crashed->while_reading ? " while reading " + crashed->while_reading->str() : "");
      }
      node_.apply(source->vendor(), report, now);
    }
  }
  if (parts_.host) {
    const auto report = parts_.host->collect(node_.record().ports, interval_, now.steady);
    node_.apply(report, now);
    set_problem("ports", report.problem);
  }
  read_kernel_log(now);

  publish();
  for (const auto& source : parts_.sources) {
    source->note_hung(hung_gpus(*snapshot_, source->vendor()));
    if (node_.take_restart_request(source->vendor(), now.steady)) source->restart();
  }

  log::flush();

  // A moment between the parts of a long log lets other threads' commands run.
  if (log_state_ != LogState::kWaiting && parts_.kernel_log && !parts_.kernel_log->caught_up()) return 1ms;
  // Otherwise a little longer than the interval, so that the samples wake us and the timer does not.
  return std::min<Duration>(interval_, is_releasing() && now.steady < hurry_until_ ? 20ms : 1s) +
         2 * kGatherTime;
}

void Agent::read_kernel_log(Now now) {
  auto& log = parts_.kernel_log;
  if (log_state_ == LogState::kWaiting) {
    if (log && !judge(now).settled()) return;
    log_state_ = LogState::kCatchingUp;
  }
  if (log) {
    const auto events = log->read();
    set_problem(
        "kernel_log",
        events ? "" : events.error().message + "; faults that only the kernel log shows will be missed");
    if (events) {
      for (const auto& event : *events) node_.apply(event, now);
    }
  }
  if (!log || log->caught_up()) log_state_ = LogState::kFollowing;
}

Snapshot Agent::judge(Now now) {
  if (planner_.survey_if_due(node_.record(), node_.port_addresses(), now.steady))
    node_.set_machine(planner_.machine());
  return node_.judge(now);
}

// Returns whether the verdicts, the topology or the catalog differ from the previous snapshot's.
bool Agent::make_snapshot(Snapshot& next, const Snapshot& previous, Now now) {
  next = judge(now);
  for (auto& driver : next.drivers) driver.settled = driver.settled && log_state_ == LogState::kFollowing;
  return planner_.complete(next, previous);
}

void Agent::detach_sources() {
  for (const auto& source : parts_.sources) {
    const auto detached = node_.detached(source->vendor());
    if (std::exchange(detached_[source->vendor()], detached) == detached) continue;
    source->detach(detached);
    hurry_until_ = Clock::now() + kTimeToRelease;
    step_due_ = true;
  }
}

void Agent::publish() {
  const auto now = read_clocks();
  const auto previous = snapshot_;  // Only this thread changes it.
  auto next = std::make_shared<Snapshot>();
  bool news = make_snapshot(*next, *previous, now);
  for (int round = 0; round < kMostRounds && node_.maintain(*next, now); ++round) {
    const auto outdated = std::exchange(next, std::make_shared<Snapshot>());
    news = make_snapshot(*next, *outdated, now) || news;
  }
  save(*next);  // First, so that a fault that anyone has seen survives a kill.
  detach_sources();
  news = news || holders_differ(*previous, *next);
  next->revision = previous->revision + (news ? 1 : 0);
  next->fault_changes = news ? with_fault_changes(*previous, *next) : previous->fault_changes;
  if (news && next->settled()) set_problem("pools", join(next->catalog->conflicts, "; "));
  if (news) set_problem("nccl_topology_file", next->topology->nccl.problem);
  jobs_.observe(*next, now);
  save_jobs(/*all_running=*/false);
  next->node = parts_.node_name;
  next->pod_labels = pod_labels_;
  next->problems = problems_;
  next->actions = actions_;
  {
    const std::scoped_lock lock(snapshot_mutex_);
    snapshot_ = next;
    expired_ = nullptr;
    if (!news) return;
    for (auto* listener : listeners_) listener->wake();
  }
  announce(*previous, *next);
}

void Agent::save(const Snapshot& snapshot) {
  const auto now = snapshot.taken;
  auto& store = parts_.store;
  if (!store || !node_.numbered() || now < next_save_attempt_) return;
  // Events that changed no verdict can wait: if they are lost, so is the cursor, and they are read again.
  const bool events_due = saved_journal_ != node_.journal() && now >= next_events_save_;
  if (!events_due && saved_ == node_.record() && saved_history_ == snapshot.history) return;
  const auto cursor = parts_.kernel_log ? parts_.kernel_log->cursor() : stored_cursor_;
  const auto saved = store->save({node_.record(), {*node_.journal(), cursor}, *snapshot.history});
  // Retries, and writes of events alone, take at most a third of our time, however slow the disk is.
  const auto after_pause = [&, ended = Clock::now()](Clock::duration shortest) {
    return ended + std::clamp<Clock::duration>(2 * (ended - now), shortest, kLongestSavePause);
  };
  if (saved) {
    saved_ = node_.record();
    saved_journal_ = node_.journal();
    saved_history_ = snapshot.history;
    next_events_save_ = after_pause(1s);
    const auto& aside = *saved;
    set_problem("state", aside.empty() ? "" : "the state database was corrupt and is kept as " + aside);
  } else {
    saved_.reset();
    next_save_attempt_ = after_pause(std::min<Duration>(5 * interval_, kLongestSavePause));
    set_problem("state", saved.error().message + "; faults will not outlive this agent, nor will grants");
  }
}

void Agent::save_jobs(bool all_running) {
  auto changed = jobs_.take_changed(all_running);
  if (!parts_.job_archive) return;
  parts_.job_archive->save(std::move(changed));
  set_problem("jobs", parts_.job_archive->problem());
}

void Agent::stop() {
  mailbox_.close();
  if (parts_.store) parts_.store->await_idle(3s);
  next_events_save_ = next_save_attempt_ = {};
  saved_.reset();  // The file may have been removed since the last change.
  publish();
  save_jobs(/*all_running=*/true);
  if (parts_.job_archive) parts_.job_archive->flush(2s);
}

bool Agent::is_releasing(std::optional<Vendor> vendor) const {
  return std::ranges::any_of(parts_.sources, [&](const auto& source) {
    return source->is_releasing() && vendor.value_or(source->vendor()) == source->vendor();
  });
}

std::shared_ptr<const Snapshot> Agent::snapshot() const {
  const std::scoped_lock lock(snapshot_mutex_);
  if (!snapshots_expire_ || Clock::now() - snapshot_->taken < kSnapshotLifetime) return snapshot_;
  if (!expired_) expired_ = without_readings(*snapshot_);
  return expired_;
}

void Agent::expire_snapshots() {
  const std::scoped_lock lock(snapshot_mutex_);
  snapshots_expire_ = true;
}

AgentApi::Subscription Agent::on_change(Worker& worker) {
  const std::scoped_lock lock(snapshot_mutex_);
  const auto entry = listeners_.insert(listeners_.end(), &worker);
  return {nullptr, [this, entry](void*) {
            const std::scoped_lock leaving(snapshot_mutex_);
            listeners_.erase(entry);
          }};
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

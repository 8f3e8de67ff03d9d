#include "notify/incidents.h"

#include <gmock/gmock.h>

#include "notify/messages.h"

namespace gputend::notify {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

class Incidents : public testing::Test {
 protected:
  Incidents() {
    for (const int index : {0, 1}) {
      auto& gpu = snapshot.gpus.emplace_back(GpuState{.index = index});
      gpu.id.key = std::to_string(index);
    }
  }

  std::vector<Fault>& faults(int gpu) { return snapshot.gpus.at(static_cast<std::size_t>(gpu)).faults; }
  void open(int gpu, const std::string& rule, Health severity = Health::kUnhealthy) {
    faults(gpu).push_back({.rule = rule, .severity = severity, .since = now.wall});
  }

  // Each message as "+" or "-", and its faults' rules.
  std::vector<std::string> told_in(std::chrono::seconds time) {
    std::vector<std::string> told;
    for (; time > 0s; --time, now = {now.steady + 1s, now.wall + 1s}) {
      for (const auto& change : tracker.observe(snapshot, now)) {
        auto& line = told.emplace_back(change.ended ? "-" : "+");
        for (const auto& fault : change.incident.faults) line += " " + fault.rule;
      }
    }
    return told;
  }

  Snapshot snapshot;
  Now now;
  IncidentTracker tracker{Health::kUnhealthy, {}};
};

TEST_F(Incidents, FaultsThatBeginTogetherAreToldOnceAndEndWithTheLast) {
  open(0, "xid");
  EXPECT_THAT(told_in(1s), IsEmpty());
  open(1, "gpu_lost");
  EXPECT_THAT(told_in(60s), ElementsAre("+ xid gpu_lost"));
  faults(0).clear();
  open(1, "gpu_hung");
  EXPECT_THAT(told_in(60s), IsEmpty());
  faults(1).clear();
  EXPECT_THAT(told_in(60s), ElementsAre("- xid gpu_lost gpu_hung"));
}

TEST_F(Incidents, AnotherGpuLaterIsAnotherIncident) {
  open(0, "xid");
  told_in(10s);
  open(1, "gpu_lost");
  EXPECT_THAT(told_in(10s), ElementsAre("+ gpu_lost"));
}

TEST_F(Incidents, AGpuThatHasRecoveredAndFailsAgainIsAnotherIncident) {
  open(0, "xid");
  open(1, "xid");
  told_in(10s);
  faults(1).clear();
  told_in(10s);
  tracker = {Health::kUnhealthy, parse_outbox(write_outbox({.open = tracker.open()})).value().open};
  open(1, "gpu_lost");
  EXPECT_THAT(told_in(10s), ElementsAre("+ gpu_lost"));
}

TEST_F(Incidents, WarningsAndCordonsAreNotTold) {
  open(0, "temperature_high", Health::kDegraded);
  open(1, "cordoned");
  EXPECT_THAT(told_in(10s), IsEmpty());
}

TEST_F(Incidents, ARepairProlongsAnIncidentAndOpensNone) {
  open(0, "xid");
  open(1, "under_repair");
  told_in(10s);
  open(0, "under_repair");
  told_in(1s);
  faults(0).erase(faults(0).begin());
  EXPECT_THAT(told_in(60s), IsEmpty());
  faults(0).clear();
  EXPECT_THAT(told_in(10s), ElementsAre("- xid under_repair"));
}

TEST_F(Incidents, ACardThatIsAwaitedAfterARebootIsNotResolved) {
  open(1, "gpu_lost");
  told_in(10s);
  snapshot.gpus.pop_back();
  snapshot.drivers.emplace_back().awaited.emplace_back();
  EXPECT_THAT(told_in(60s), IsEmpty());
  snapshot.drivers.clear();
  EXPECT_THAT(told_in(10s), ElementsAre("- gpu_lost"));
}

TEST_F(Incidents, AWarningDoesNotHideAWithdrawal) {
  tracker = {Health::kDegraded, {}};
  open(0, "temperature_high", Health::kDegraded);
  EXPECT_THAT(told_in(10s), ElementsAre("+ temperature_high"));
  open(0, "overheating");
  EXPECT_THAT(told_in(10s), ElementsAre("+ overheating"));
}

TEST_F(Incidents, AFaultThatCameAndWentUnseenIsTold) {
  told_in(1s);
  const FaultChange opened{
      .revision = ++snapshot.revision, .component = snapshot.gpus[0].id, .fault = {.rule = "xid"}};
  snapshot.fault_changes = std::make_shared<std::vector<FaultChange>>(1, opened);
  EXPECT_THAT(told_in(10s), ElementsAre("+ xid", "- xid"));
}

TEST_F(Incidents, ARestartNeitherRepeatsNorEndsOne) {
  open(0, "xid");
  told_in(10s);
  tracker = {Health::kUnhealthy, parse_outbox(write_outbox({.open = tracker.open()})).value().open};
  auto stored = std::exchange(faults(0), {});
  snapshot.drivers.emplace_back();
  EXPECT_THAT(told_in(10s), IsEmpty());
  snapshot.drivers[0].settled = true;
  faults(0) = stored;
  EXPECT_THAT(told_in(10s), IsEmpty());
  faults(0).clear();
  EXPECT_THAT(told_in(10s), ElementsAre("- xid"));
}

}  // namespace
}  // namespace gputend::notify

#include <gtest/gtest.h>

#include <random>

#include "agent/test_node.h"

namespace gputend {
namespace {

using namespace std::chrono_literals;

// Stands in for the StepRunner and the Executor.
class RepairedNode {
 public:
  explicit RepairedNode(const ActionSettings& settings, Duration hang_timeout = 2s)
      : node("AB", {.hang_timeout = hang_timeout}) {
    node.act(settings);
  }

  const Operation* repair() const {
    const auto found = std::ranges::find(node.snapshot.operations, Plan::kRepair, &Operation::plan);
    return found != node.snapshot.operations.end() ? &*found : nullptr;
  }

  // Gives the step that it has begun, if one is due.
  std::optional<Step> begin() {
    const auto step = repair() != nullptr ? repair()->step.value_or(Step::kDrain) : Step::kDrain;
    if (step == Step::kDrain || step == Step::kAttach || step == Step::kBoot) return std::nullopt;
    EXPECT_TRUE(step == Step::kLease || node->begin_step(repair()->id, step, node.snapshot, node.clocks()));
    taken[step] += repair()->done.contains(step) ? 0 : 1;  // An interrupted reset is only waited for.
    if (step == Step::kPersistenceOff) persistence = false;
    node.judge();
    return step;
  }

  void finish(Step step, Verdict outcome) {
    if (repair()->done.contains(step)) outcome = Verdict::kUnknown;
    StepReport report{.operation = repair()->id, .result = {step, outcome}};
    if (step == Step::kSaveSettings) report.settings = {{"A", persistence ? "on" : "off"}};
    if (step == Step::kRestoreSettings) persistence = repair()->work.settings.at("A") == "on";
    if (step == Step::kTest) {
      const auto symptom = outcome == Verdict::kFail ? Symptom::kWrongData : Symptom::kNone;
      report.tests = {{.gpu = "A", .checks = {{"memory", outcome, "", symptom}}}};
      passed_test = outcome == Verdict::kPass;
    }
    node->report_step(std::move(report), node.snapshot, node.clocks());
    node.judge();
  }

  void take_all_steps() {
    for (int i = 0; i < 30 && repair() != nullptr; ++i) {
      if (const auto step = begin()) finish(*step, Verdict::kPass);
      node.pass(1s);
    }
  }

  TestNode node;
  std::map<Step, int> taken;
  bool persistence = true;
  bool passed_test = false;
};

ActionSettings repairing() {
  return {.hold = 0s,
          .repair = Switch::kOn,
          .reboot = Switch::kOn,
          .before_reset = {"/before"},
          .after_reset = {"/after"}};
}

TEST(Maintenance, WhateverHappensARepairEndsTestedOrOutWithAReason) {
  constexpr std::array kFallible = {Step::kBeforeHook, Step::kDetach, Step::kReset,
                                    Step::kAfterHook,  Step::kTest,   Step::kReboot};
  std::set<Step> killed_at;
  std::set<std::string> ends;
  for (unsigned seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto chance = [&](unsigned percent) { return random() % 100 < percent; };
    RepairedNode rig(repairing());
    auto& node = rig.node;
    node.xid(0, 48);
    ASSERT_NE(rig.repair(), nullptr);
    for (int turn = 0; turn < 300 && rig.repair() != nullptr; ++turn) {
      ASSERT_EQ(node.healths(), "UH");
      const auto due = rig.repair()->step.value_or(Step::kHold);
      const auto step = chance(90) ? rig.begin() : std::nullopt;
      if (chance(8)) {
        killed_at.insert(due);
        node.restart("AB");
      } else if (chance(due == Step::kBoot && !rig.repair()->work.rebooted ? 50 : 2)) {
        node.reboot("AB");
      } else if (step) {
        const bool fails = std::ranges::count(kFallible, *step) > 0 && chance(20);
        rig.finish(*step, fails ? Verdict::kFail : Verdict::kPass);
      } else {
        node.pass(1s);
      }
    }
    node.pass(20s);
    ASSERT_EQ(rig.repair(), nullptr);
    EXPECT_TRUE(rig.persistence);
    EXPECT_LE(rig.taken[Step::kReset], 1);
    EXPECT_LE(rig.taken[Step::kReboot], 1);
    EXPECT_TRUE(node.record().holds.empty());
    EXPECT_TRUE(node.healths() == "HH" ? rig.passed_test : node.rules(0).contains("not_repaired"));
    ends.insert(node.healths());
  }
  EXPECT_EQ(ends, (std::set<std::string>{"HH", "UH"}));
  for (auto step = Step::kLease; step <= Step::kReboot; step = static_cast<Step>(static_cast<int>(step) + 1))
    EXPECT_TRUE(killed_at.contains(step)) << name_of(step);
}

TEST(Maintenance, AFaultThatNeedsARebootGetsNoReset) {
  RepairedNode rig(repairing());
  rig.node.xid(0, 79);
  rig.take_all_steps();
  EXPECT_EQ(rig.taken, (std::map<Step, int>{{Step::kLease, 1}, {Step::kReboot, 1}}));
  rig.node.reboot("AB");
  EXPECT_EQ(rig.node.healths(), "UH");
  rig.take_all_steps();
  EXPECT_EQ(rig.node.healths(), "HH");
}

// A repair of GPU 0 that will run the site's reboot program once the process on GPU 1 has gone.
class PendingReboot : public testing::Test {
 protected:
  PendingReboot() {
    settings.reboot_program = {"/reboot"};
    rig.node.act(settings);
    rig.node.samples[1].processes = {{.pid = 4242, .memory_bytes = 1U << 30U}};
    rig.node.pass(1s);
    rig.node.xid(0, 79);
  }

  int reboots_once_the_process_has_gone() {
    rig.node.samples[1].processes.emplace();
    rig.take_all_steps();
    return rig.taken[Step::kReboot];
  }

  ActionSettings settings = repairing();
  RepairedNode rig{settings, 1min};
};

TEST_F(PendingReboot, WaitsForAGpuThatGivesNoReadings) {
  rig.node.silence(1);
  rig.take_all_steps();
  EXPECT_EQ(rig.taken[Step::kReboot], 0);
  rig.node.silence(1, false);
  EXPECT_EQ(reboots_once_the_process_has_gone(), 1);
}

TEST_F(PendingReboot, DoesNotWaitForAGpuThatHasHung) {
  rig.node.silence(1);
  rig.node.pass(70s);
  rig.take_all_steps();
  EXPECT_EQ(rig.taken[Step::kReboot], 1);
}

TEST_F(PendingReboot, WaitsForAGpuThatIsDetached) {
  rig.node.change({.verb = Verb::kDetach, .gpu = "1"});
  EXPECT_EQ(reboots_once_the_process_has_gone(), 0);
}

TEST_F(PendingReboot, IsCalledOffByItsSwitch) {
  settings.reboot = Switch::kDryRun;
  rig.node.act(settings);
  EXPECT_EQ(reboots_once_the_process_has_gone(), 0);
  const auto& faults = rig.node.gpu(0).faults;
  const auto left = std::ranges::find(faults, "not_repaired", &Fault::rule);
  ASSERT_NE(left, faults.end());
  EXPECT_EQ(left->action, Action::kReboot);
  EXPECT_EQ(rig.node.healths(), "UH");
}

TEST_F(PendingReboot, TakesItsLeaseAgainAfterWaitingForAProcessThatCameLate) {
  const auto process = std::exchange(rig.node.samples[1].processes, std::vector<Process>());
  rig.node.pass(1s);
  ASSERT_EQ(rig.begin(), Step::kLease);
  rig.node.samples[1].processes = process;
  rig.node.pass(1s);
  rig.finish(Step::kLease, Verdict::kPass);
  rig.take_all_steps();
  EXPECT_EQ(rig.taken[Step::kReboot], 0);
  EXPECT_EQ(reboots_once_the_process_has_gone(), 1);
  EXPECT_EQ(rig.taken[Step::kLease], 2);
}

TEST(Maintenance, TheAfterHookRunsEvenIfRestoringKeepsKillingTheAgent) {
  RepairedNode rig(repairing());
  rig.node.xid(0, 48);
  for (int turn = 0; turn < 40 && rig.repair() != nullptr; ++turn) {
    const auto step = rig.begin();
    if (step == Step::kRestoreSettings) {
      rig.node.restart("AB");
    } else if (step) {
      rig.finish(*step, Verdict::kPass);
    }
    rig.node.pass(1s);
  }
  EXPECT_EQ(rig.taken[Step::kAfterHook], 1);
  EXPECT_TRUE(rig.node.rules(0).contains("not_repaired"));
}

TEST(Maintenance, NothingStartsBeforeTheHoldIsOverOrForAFaultThatNeedsAPerson) {
  auto settings = repairing();
  settings.hold = 1min;
  RepairedNode rig(settings);
  rig.node.set(1, Reading::kTemperature, 99);
  rig.node.set(1, Reading::kShutdownTemperature, 100);
  rig.node.set(1, Reading::kSlowdownTemperature, 90);
  rig.node.xid(0, 48);
  rig.node.xid(1, 48);
  rig.node.pass(50s);
  EXPECT_EQ(rig.repair(), nullptr);
  rig.node.pass(20s);
  rig.take_all_steps();
  EXPECT_EQ(rig.node.healths(), "HU");
  EXPECT_EQ(rig.taken[Step::kReset], 1);
}

TEST(Maintenance, ACardThatIsWithdrawnOnManyDaysIsFlaggedUntilTheyAreLongAgo) {
  TestNode node("AB");
  const auto withdraw_after = [&](std::chrono::days gap) {
    node.wall_offset += gap;
    node.xid(0, 48);
    node.change({.verb = Verb::kClear, .gpu = "0", .rule = "xid"});
  };
  for (int week = 0; week < 3; ++week) withdraw_after(std::chrono::days(7));
  EXPECT_EQ(node.healths(), "HH");
  withdraw_after(std::chrono::days(7));
  node.reboot("AB");
  EXPECT_EQ(node.rules(0), std::multiset<std::string>{"chronic"});
  EXPECT_EQ(node.healths(), "DH");
  node.wall_offset += std::chrono::days(10);
  node.pass(1s);
  EXPECT_EQ(node.healths(), "HH");
}

TEST(Maintenance, APodThatEndsSoonAfterAnXidHasItsGpuTested) {
  TestNode node("AB", {}, /*follows_kubelet=*/true);
  node->configure(TestSettings{.after_failed_job = TestLevel::kQuick});
  node.act({});
  node.kubelet_lists({{{"nvidia.com/gpu", "A"}, "crashes"}, {{"nvidia.com/gpu", "B"}, "ends"}});
  node.xid(0, 13);
  node.kubelet_lists({});
  ASSERT_EQ(node.snapshot.operations.size(), 1U);
  EXPECT_EQ(node.snapshot.operations.front().targets, std::set{node.gpu(0).id});
  EXPECT_EQ(node.snapshot.operations.front().step, Step::kTest);
}

}  // namespace
}  // namespace gputend

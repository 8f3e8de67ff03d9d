#include <gmock/gmock.h>

#include "agent/test_node.h"

namespace gputend {
namespace {

using namespace std::chrono_literals;

// "kind card rule" for each entry after the first `skipped`.
std::vector<std::string> story(const TestNode& node, std::size_t skipped = 0) {
  std::vector<std::string> lines;
  for (const auto& entry : std::span(*node.snapshot.history).subspan(skipped))
    lines.emplace_back(
        trim(fmt::format("{} {} {}", name_of(entry->kind), entry->component.key, entry->rule)));
  return lines;
}

TEST(History, FaultsStayWithTheirCardThroughARebootAndASwap) {
  TestNode node("ab");
  node.xid(0, 79);
  node.restart("ab");
  node.reboot("cb");
  EXPECT_THAT(story(node), testing::ElementsAre("card-added a", "card-added b", "fault-opened a xid",
                                                "fault-ended a xid", "card-removed a", "card-added c"));
}

TEST(History, ANewCardDoesNotInheritItsSlotsEvents) {
  TestNode node("ab");
  node.xid(0, 31);
  node.xid(1, 31);
  node.insert("cb");
  node.pass(1s);
  ASSERT_EQ(node.snapshot.journal->size(), 1);
  EXPECT_EQ(node.snapshot.journal->front().pci, TestNode::address(1));
  EXPECT_TRUE(node.gpu(0).xid_counts.empty());
}

TEST(History, AFaultNamesWhoHadTheGpuJustBeforeAndWhomTheKubeletNamesJustAfter) {
  TestNode node("a");
  node.set_jobs({{0, {{.job_id = "old", .user = "ann"}}}});
  node.set_jobs({});
  node.pass(61s);
  node.set_jobs({{0, {{.job_id = "crashed", .user = "bob"}}}});
  node.set_jobs({});
  node.pass(30s);
  node.xid(0, 79);
  node.kubelet_lists({{{"nvidia.com/gpu", "a"}, "pod"}});
  node.pass(16s);
  node.set_jobs({{0, {{.job_id = "late", .user = "cid"}}}});
  EXPECT_THAT(node.snapshot.history->back()->held_by, testing::ElementsAre("job:crashed", "team/pod"));
  EXPECT_THAT(node.snapshot.history->back()->users, testing::ElementsAre("bob"));
}

TEST(History, AfterAStreamOfShortJobsAFaultNamesTheLatest) {
  TestNode node("a");
  for (int job = 10; job < 50; ++job) {
    node.set_jobs({{0, {{.job_id = std::to_string(job)}}}});
    node.pass(1s);
  }
  node.xid(0, 79);
  EXPECT_THAT(
      node.snapshot.history->back()->held_by,
      testing::ElementsAre("job:42", "job:43", "job:44", "job:45", "job:46", "job:47", "job:48", "job:49"));
}

TEST(History, AJobThatCameAfterAFaultIsNotNamed) {
  TestNode node("ab");
  node.xid(0, 63);
  node.xid(1, 79);
  node.clear(1);
  ASSERT_EQ(node.ask({.job_id = "innocent", .count = 2, .tag = 1})->holds.size(), 2);
  node.pass(1s);
  for (const auto& entry : *node.snapshot.history) EXPECT_THAT(entry->held_by, testing::IsEmpty());
}

TEST(History, ACommandThatChangesNothingLeavesNoEntry) {
  TestNode node("a");
  for (const auto verb :
       {Verb::kClear, Verb::kUncordon, Verb::kAttach, Verb::kCordon, Verb::kCordon, Verb::kUncordon})
    node.change({.verb = verb, .gpu = "0", .reason = "why", .by = "ann"});
  EXPECT_THAT(story(node, 1), testing::ElementsAre("cordon a", "uncordon a"));
  EXPECT_EQ(node.snapshot.history->back()->by, "ann");
}

TEST(History, AFlappingRulePushesOutOnlyItsOwnMiddle) {
  const auto entry = [](std::int64_t id, const std::string& rule) {
    return std::make_shared<HistoryEntry>(HistoryEntry{.id = id, .component = {.key = "a"}, .rule = rule});
  };
  for (const std::size_t others : {std::size_t{5}, HistoryLog::kMostEntries - 100}) {
    History history;
    for (std::size_t i = 0; i < others; ++i)
      history.push_back(entry(std::ssize(history) + 1, std::to_string(i / 50)));
    const auto flaps = std::min(HistoryLog::kMostOfAGroup, HistoryLog::kMostEntries - others);
    for (std::size_t i = 0; i < flaps; ++i) history.push_back(entry(std::ssize(history) + 1, "flaps"));
    HistoryLog log(history, {}, {});
    for (int i = 0; i < 5; ++i) log.add({.component = {.key = "a"}, .rule = "flaps"}, {});
    const auto& kept = *log.entries();
    ASSERT_EQ(kept.size(), history.size());
    EXPECT_TRUE(std::ranges::equal(std::span(kept).first(others + 2), std::span(history).first(others + 2)));
    EXPECT_EQ(kept.back()->id, history.back()->id + 5);
  }
}

}  // namespace
}  // namespace gputend

#include "agent/accounts.h"

#include <gtest/gtest.h>

namespace gputend {
namespace {

class AccountsTest : public testing::Test {
 protected:
  GpuState after(int seconds, std::optional<double> utilization) {
    sample.readings.set(Reading::kUtilization, utilization);
    gpu.sample = std::make_shared<Sample>(sample);
    Snapshot snapshot{.taken = now += std::chrono::seconds(seconds), .gpus = {gpu}};
    accounts.charge(snapshot);
    return snapshot.gpus.front();
  }

  const Workload first{.pod = "first"};
  const Workload second{.pod = "second"};
  GpuState gpu;
  Sample sample;
  Accounts accounts;
  Instant now;
};

TEST_F(AccountsTest, SharersDivideTheTimeAndAnAccountEndsWithItsWorkload) {
  gpu.workloads = {first};
  after(100, 1);
  EXPECT_EQ(after(10, 0.5).usage[first.key()].busy, 5);
  gpu.workloads = {first, second};
  after(0, 0);
  auto usage = after(10, 1).usage;
  EXPECT_EQ(usage[first.key()].held, 15);
  EXPECT_EQ(usage[first.key()].busy, 10);
  EXPECT_EQ(usage[second.key()].held, 5);
  EXPECT_EQ(after(2, {}).usage[first.key()].busy, std::nullopt);
  EXPECT_EQ(after(2, 1).usage[first.key()].busy, 11);
  gpu.workloads = {second};
  EXPECT_EQ(after(1, 1).usage.size(), 1);
  gpu.workloads = {first};
  EXPECT_EQ(after(1, 1).usage[first.key()].held, 0);
}

TEST_F(AccountsTest, APartitionCountsByItsSizeAndItsOwnActivity) {
  gpu.identity.partitions = {{.id = "large", .share = 0.375}, {.id = "small", .share = 0.125}};
  sample.partitions = {{.id = "large"}, {.id = "small"}};
  sample.partitions[0].readings.set(Reading::kEngineActive, 0.5);
  gpu.workloads = {{.pod = "first", .parts = {{0, "large"}}}, {.pod = "second", .parts = {{0, "small"}}}};
  after(0, {});
  auto usage = after(16, {}).usage;
  EXPECT_EQ(usage[first.key()].held, 6);
  EXPECT_EQ(usage[first.key()].busy, 3);
  EXPECT_EQ(usage[second.key()].held, 2);
  EXPECT_EQ(usage[second.key()].busy, std::nullopt);
}

TEST_F(AccountsTest, IdleTimeRunsOnlyWhileTheSameHolderIsKnownToDoNothing) {
  EXPECT_EQ(after(5, 0).idle_seconds, std::nullopt);
  gpu.workloads = {first};
  after(5, 0);
  EXPECT_EQ(after(60, 0.01).idle_seconds, 60);
  EXPECT_EQ(after(1, 0.3).idle_seconds, 0);
  EXPECT_EQ(after(1, {}).idle_seconds, std::nullopt);
  EXPECT_EQ(after(7, 0).idle_seconds, 7);
  gpu.workloads = {second};
  EXPECT_EQ(after(1, 0).idle_seconds, 0);
}

}  // namespace
}  // namespace gputend

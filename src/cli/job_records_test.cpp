#include "agent/job_recorder.h"

#include <gmock/gmock.h>

#include "agent/test_node.h"
#include "status/job_document.h"

namespace gputend {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

// A node whose every snapshot reaches a recorder, with a map in place of the database.
class RecordedNode : public TestNode {
 public:
  explicit RecordedNode(bool follows_kubelet = false) : TestNode("ab", {}, follows_kubelet) {
    recorder_.emplace(std::vector<JobRecord>(), 0, clocks());
    run_for(1s);
  }

  void observe() {
    recorder_->observe(snapshot, clocks());
    for (const auto& job : recorder_->take_changed()) stored[job.number] = job;
  }

  void run_for(std::chrono::seconds time) {
    for (; time > 0s; --time) {
      pass(1s);
      observe();
    }
  }

  void start_job(const std::string& id, int count = 1) {
    const JobRequest request{.job_id = id, .user = "ann", .count = count, .tag = stable_hash(id)};
    ASSERT_FALSE(ask(request).value().holds.empty());
    observe();
  }

  void end_job(const std::string& id, std::optional<int> exit_status) {
    if (exit_status) recorder_->note_exit(id, exit_status);
    ASSERT_EQ((*this)->release_job(id, std::nullopt, clocks()), 1U);
    judge();
    observe();
  }

  void kill_for(std::chrono::seconds time) {
    now += time - 1s;
    restart("ab");
    std::vector<JobRecord> running;
    for (const auto& [number, job] : stored) {
      if (job.state == JobState::kRunning) running.push_back(job);
    }
    recorder_.emplace(running, stored.rbegin()->first, clocks());
    observe();
  }

  const JobRecord& last() const { return stored.rbegin()->second; }

  std::map<std::int64_t, JobRecord> stored;

 private:
  std::optional<JobRecorder> recorder_;
};

TEST(JobRecorder, AddsUpWhatAJobUsedAndLeavesOutTheLastJobsSample) {
  RecordedNode node;
  node.set(0, Reading::kMemoryUsed, 70e9);
  node.run_for(1s);
  node.start_job("one", 2);
  for (const int gpu : {0, 1}) {
    node.set(gpu, Reading::kMemoryUsed, 1e9 * (gpu + 1));
    node.set(gpu, Reading::kUtilization, gpu);
    node.set(gpu, Reading::kPower, 300);
    node.samples[gpu].throttling.set(Throttle::kHardwareThermal, true);
  }
  node.run_for(10s);
  node.samples[0].throttling = node.samples[1].throttling = {.known = bit(Throttle::kHardwareThermal)};
  node.run_for(50s);
  node.end_job("one", 0);

  const auto& job = node.last();
  EXPECT_EQ(job.state, JobState::kCompleted);
  EXPECT_EQ(job.last_seen - job.start, 60s);
  EXPECT_EQ(job.gpu_seconds, 120);
  EXPECT_EQ(job.energy_joules, 36'000);
  EXPECT_EQ(job.peak_memory_bytes, 2e9);
  EXPECT_EQ(summarise(job),
            "job one had GPUs 0 and 1 (Test SXM) for 1m 0s: 50 % busy, peak memory 1.9 GiB, 10.0 Wh, "
            "throttled by hardware_thermal for 10s; no GPU fault");
}

TEST(JobRecorder, WhatWasNotReadIsNotZero) {
  RecordedNode node;
  node.start_job("one");
  node.run_for(5s);
  node.end_job("one", 1);
  const auto json = jobs_page({}, {node.last()}, {}).at("jobs").at(0);
  for (const char* key :
       {"busy_ratio", "busy_gpu_seconds", "peak_memory_bytes", "energy_joules", "throttled_seconds"})
    EXPECT_TRUE(json.at(key).is_null()) << key;
}

TEST(JobRecorder, AFaultGoesToTheJobOnItsGpuAlone) {
  RecordedNode node;
  node.start_job("hit");
  node.start_job("spared");
  node.xid(0, 13);
  node.observe();
  EXPECT_THAT(summarise(node.stored.at(1)), HasSubstr("no GPU fault, but the driver logged Xid 13 on GPU 0"));
  node.xid(0, 48);
  node.run_for(3s);
  EXPECT_THAT(summarise(node.stored.at(1)), HasSubstr("GPU FAILED: Xid 48 on GPU 0, Xid 13 on GPU 0"));
  node.change({.verb = Verb::kCordon, .gpu = "1", .reason = "no fault"});
  node.run_for(1s);
  EXPECT_TRUE(node.stored.at(2).faults.empty());
}

TEST(JobRecorder, ALateFaultGoesToAJobThatFailedJustBefore) {
  for (const auto& [exit_status, delay, blamed] :
       {std::tuple(1, 10s, true), {0, 10s, false}, {1, 40s, false}}) {
    RecordedNode node;
    node.start_job("one");
    node.end_job("one", exit_status);
    node.run_for(delay);
    node.xid(0, 79);
    node.observe();
    EXPECT_EQ(!node.last().faults.empty(), blamed) << exit_status << " " << delay.count();
  }
}

TEST(JobRecorder, AJobThatFailedGetsALateWithdrawalEvenIfTheNextJobHasItsGpu) {
  RecordedNode node;
  node.start_job("killed");
  node.end_job("killed", 1);
  node.start_job("next");
  node.xid(0, 13);
  node.run_for(1s);
  EXPECT_THAT(node.stored.at(1).faults, testing::IsEmpty());
  node.xid(0, 48);
  node.observe();
  EXPECT_THAT(node.stored.at(1).faults, testing::ElementsAre(testing::Field(&JobFault::subject, "48")));
}

TEST(JobRecorder, AnotherUsersProcessMakesTheReadingsShared) {
  RecordedNode node;
  node.start_job("one");
  node.samples[0].processes = {{.pid = 7, .memory_bytes = 1U << 30U, .uid = 4242}};
  node.run_for(2s);
  node.end_job("one", 0);
  EXPECT_TRUE(node.last().shared);
}

TEST(JobRecorder, TheWarningThatOneJobLeavesIsNotTheNextOnes) {
  RecordedNode node;
  node.start_job("one", 2);
  node.xid(0, 94);
  node.observe();
  node.end_job("one", 1);
  node.start_job("two", 2);
  node.run_for(5s);
  node.end_job("two", 0);
  ASSERT_FALSE(node.gpu(0).faults.empty());
  EXPECT_EQ(node.stored.at(1).faults.size(), 1U);
  EXPECT_TRUE(node.stored.at(2).faults.empty());
}

TEST(JobRecorder, TimeWithoutAnAgentIsUnknown) {
  RecordedNode node;
  node.set(0, Reading::kUtilization, 1);
  node.start_job("one");
  node.run_for(40s);  // The last checkpoint is from 29 s.
  node.kill_for(100s);
  node.run_for(20s);
  node.end_job("one", 0);
  ASSERT_EQ(node.stored.size(), 1U);
  EXPECT_EQ(node.last().held_seconds, 160);
  EXPECT_EQ(node.last().unknown_seconds, 111);
  EXPECT_EQ(node.last().busy_seconds, 49);
}

TEST(JobRecorder, AJobThatEndedWithoutAnAgentHasNoKnownEnd) {
  RecordedNode node;
  node.start_job("one");
  node.run_for(29s);
  node.kill_for(100s);
  node.end_job("one", std::nullopt);  // The agent finds that its processes have gone.
  EXPECT_EQ(node.last().state, JobState::kEnded);
  EXPECT_FALSE(node.last().saw_end);
  EXPECT_EQ(node.last().last_seen - node.last().start, 29s);
  EXPECT_EQ(node.last().unknown_seconds, 100);
  node.xid(0, 79);
  node.observe();
  EXPECT_TRUE(node.last().faults.empty());
}

TEST(JobRecorder, TimeWithoutReadingsIsUnknown) {
  RecordedNode node;
  node.start_job("one");
  node.change({.verb = Verb::kInject, .gpu = "0", .drill = {.lost = true}});
  node.run_for(10s);
  node.end_job("one", 1);
  EXPECT_EQ(node.last().unknown_seconds, 10);
}

TEST(JobRecorder, APodOutlastsARestartAndASilentKubelet) {
  RecordedNode node(/*follows_kubelet=*/true);
  const std::map<DeviceId, std::string> listed = {{{"nvidia.com/gpu", "a"}, "train"}};
  node.kubelet_lists(listed);
  node.observe();
  node.kill_for(10s);
  node.run_for(60s);
  node.kubelet_lists(listed);
  node.run_for(5s);
  node.kubelet_lists({});
  node.observe();
  ASSERT_EQ(node.stored.size(), 1U);
  EXPECT_EQ(node.last().id, "team/train");
  EXPECT_EQ(node.last().user, "team");
  EXPECT_TRUE(node.last().saw_end);
  EXPECT_EQ(node.last().held_seconds, 75);
  EXPECT_EQ(node.last().unknown_seconds, 71);  // up to the first sample with the kubelet's list
}

TEST(JobRecorder, SharersEachGetTheirPart) {
  RecordedNode node;
  node.set(0, Reading::kPower, 100);
  node.set_jobs({{0, {Workload{.job_id = "1"}, Workload{.job_id = "2"}}}});
  node.observe();
  node.run_for(10s);
  node.set_jobs({});
  node.observe();
  EXPECT_TRUE(node.last().shared);
  EXPECT_EQ(node.last().gpu_seconds, 5);
  EXPECT_EQ(node.last().energy_joules, 500);
}

}  // namespace
}  // namespace gputend

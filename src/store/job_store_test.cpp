#include "store/job_store.h"

#include <gtest/gtest.h>
#include <unistd.h>

namespace gputend {
namespace {

class JobStoreTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(file.parent_path()); }

  static JobRecord job(std::int64_t number, JobState state = JobState::kEnded) {
    const WallTime time{std::chrono::seconds(number)};
    return {.number = number, .id = std::to_string(number), .state = state, .start = time, .last_seen = time};
  }

  std::vector<JobRecord> all() const { return JobStore::find(file, {.limit = 100'000}).value(); }

  Path file = Path(testing::TempDir()) / fmt::format("gputend-jobs-{}", ::getpid()) / kJobsFile;
};

TEST_F(JobStoreTest, ARecordComesBackWhole) {
  auto record = job(7, JobState::kRunning);
  record.user = "ann o'nym";
  record.held_seconds = 1.5;
  record.energy_joules = 12;
  record.throttled_seconds = {{Throttle::kPowerCap, 0.25}, {Throttle::kPowerBrake, 0}};
  record.devices = {{3, "GPU-3", "H100", "MIG-a"}, {1, "GPU-1", "H100", ""}};
  record.faults = {{record.start, 3, "xid", "48", Health::kUnhealthy, "an ECC error", true}};
  for (int saves = 0; saves < 2; ++saves) ASSERT_TRUE(JobStore(file, {}).save({record, job(8)}));
  const auto remembered = JobStore(file, {}).load().value();
  EXPECT_EQ(remembered.running, std::vector{record});
  EXPECT_EQ(remembered.last_number, 8);
}

TEST_F(JobStoreTest, TheIdOfAnArrayJobFindsItsTasks) {
  std::vector<JobRecord> records;
  for (const char* id : {"12.1", "12.2", "123", "team/a", "team/a.1"})
    records.emplace_back(job(std::ssize(records) + 1)).id = id;
  ASSERT_TRUE(JobStore(file, {}).save(records));
  for (const auto& [id, count] : {std::pair("12", 2), {"12.1", 1}, {"team/a", 1}}) {
    const JobQuery query{.id = id, .limit = 10};
    EXPECT_EQ(JobStore::find(file, query).value().size(), count) << id;
    EXPECT_EQ(std::ranges::count_if(records, std::bind_front(&JobQuery::fits, query)), count) << id;
  }
}

TEST_F(JobStoreTest, TheJobsThatEndedFirstAreDropped) {
  JobStore store(file, {.records = 10});
  ASSERT_TRUE(store.save({job(1, JobState::kRunning), job(2, JobState::kRunning)}));
  for (int number = 3; number <= 30; ++number) ASSERT_TRUE(store.save({job(number)}));
  auto long_one = job(2);
  long_one.last_seen = job(31).last_seen;
  ASSERT_TRUE(store.save({long_one, job(31)}));
  std::string ids;
  for (const auto& each : all()) ids += each.id + " ";
  EXPECT_EQ(ids, "31 30 29 28 27 26 25 24 2 1 ");
}

TEST_F(JobStoreTest, LargeRecordsStayWithinTheSize) {
  constexpr std::int64_t kLimit = 256 << 10;
  {
    JobStore store(file, {.bytes = kLimit});
    for (int number = 1; number <= 300; ++number) {
      auto record = job(number);
      record.faults.resize(16, {.detail = std::string(200, 'x')});
      ASSERT_TRUE(store.save({record}));
    }
  }
  EXPECT_LT(std::filesystem::file_size(file), kLimit * 11 / 10);
  EXPECT_EQ(all().front().number, 300);
  EXPECT_GT(all().size(), 30U);
}

}  // namespace
}  // namespace gputend

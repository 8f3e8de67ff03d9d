#include "batch/gridengine/sensor.h"

#include <gmock/gmock.h>

namespace gputend::batch::gridengine {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;

Load with_errors(int first, int second) {
  return {.gpus = {{.index = 0, .uuid = "a", .values = {{"sbiteccerror", std::to_string(first)}}},
                   {.index = 1, .uuid = "b", .values = {{"sbiteccerror", std::to_string(second)}}}},
          .usable = 2};
}

auto previous_hour(int first, int second) {
  return AllOf(HasSubstr(fmt::format("h:gpu.0.prevhrsbiteccerror:{}\n", first)),
               HasSubstr(fmt::format("h:gpu.1.prevhrsbiteccerror:{}\n", second)));
}

TEST(Sensor, CountsEachGpusErrorsOfThePreviousHourThroughAReset) {
  Sensor sensor("h");
  const auto at = [&](std::chrono::minutes time, int first, int second) {
    return sensor.report(with_errors(first, second), std::nullopt, WallTime(100h + time));
  };
  EXPECT_THAT(at(10min, 100, 7), previous_hour(0, 0));
  EXPECT_THAT(at(30min, 103, 9), previous_hour(0, 0));
  EXPECT_THAT(at(50min, 103, 1), previous_hour(0, 0));
  EXPECT_THAT(at(60min, 103, 1), previous_hour(3, 3));
  EXPECT_THAT(at(90min, 104, 1), previous_hour(3, 3));
  EXPECT_THAT(at(120min, 104, 1), previous_hour(1, 0));
}

TEST(Sensor, CapsRequestsOnlyWhereTheConsumableWouldLetTooMuchThrough) {
  Sensor sensor("h");
  auto load = with_errors(0, 0);
  load.capacity = 4;
  load.free = load.largest = 2;
  EXPECT_THAT(sensor.report(load, 4, {}), HasSubstr("h:gpu:4\n"));
  EXPECT_THAT(sensor.report(load, 5, {}), HasSubstr("h:gpu:2\n"));
  load.largest = 1;
  EXPECT_THAT(sensor.report(load, 4, {}), HasSubstr("h:gpu:1\n"));
}

}  // namespace
}  // namespace gputend::batch::gridengine

#include "placement/shapes.h"

#include <gtest/gtest.h>

namespace gputend::placement {
namespace {

TEST(Shapes, EachFurtherGpuOnANodeOfItsOwnTakesThatNodesCpus) {
  const auto found = shapes(std::vector<NodeSupply>(8, {.gpus = 1, .cpus = 16, .unreserved_cpus = 16}));
  ASSERT_EQ(found.size(), 8);
  for (int gpus = 1; const auto& shape : found) {
    EXPECT_EQ(shape, (Shape{gpus, gpus, (16 * gpus) - 15, 16 * gpus}));
    ++gpus;
  }
}

TEST(Shapes, OnlyNodesWithEnoughGpusCountAndReservedCpusDoNot) {
  EXPECT_EQ(shapes({{2, 16, 12}, {0, 16, 16}, {1, 16, 15}}),
            (std::vector<Shape>{{1, 1, 1, 15}, {2, 1, 1, 12}, {3, 2, 17, 27}}));
}

TEST(Shapes, ALargeNodeWithoutGpusCanLeaveNoCountThatAligns) {
  const auto two = shapes({{1, 8, 8}, {1, 8, 8}, {0, 32, 32}}).back();
  EXPECT_GT(two.least_cpus, two.most_cpus);
}

}  // namespace
}  // namespace gputend::placement

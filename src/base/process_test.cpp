#include "base/process.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <thread>

namespace gputend {
namespace {

TEST(ChildProcess, OneThatOutlivesItsOwnerIsReapedWithTheNext) {
  const auto spawn = [] { return ChildProcess::spawn("/bin/sh", {"sh", "-c", "sleep 600"}, {}).value(); };
  // Waits for a child to end, and leaves it a zombie. False if there is no child at all.
  const auto await_zombie = [] {
    siginfo_t ended{};
    return ::waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT) == 0;
  };
  // A child usually dies only after the destructor has looked.
  for (int attempt = 0; attempt < 20; ++attempt) {
    spawn();
    await_zombie();
    auto next = spawn();
    next.kill();
    while (!next.reap()) std::this_thread::yield();
  }
  EXPECT_FALSE(await_zombie());
}

}  // namespace
}  // namespace gputend

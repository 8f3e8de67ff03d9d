#include "base/worker.h"

namespace gputend {

void Worker::start(std::function<Duration(const std::stop_token&)> step) {
  thread_ = std::jthread([this, step = std::move(step)](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      const auto delay = step(stop);
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, stop, delay, [this] { return woken_; });
      woken_ = false;
    }
  });
}

void Worker::stop() { thread_ = {}; }

void Worker::wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = true;
  changed_.notify_one();
}

}  // namespace gputend

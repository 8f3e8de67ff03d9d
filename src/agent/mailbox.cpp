#include "agent/mailbox.h"

#include <sys/eventfd.h>

namespace gputend {
namespace {

constexpr auto kPatienceForAgent = std::chrono::seconds(10);

}  // namespace

Mailbox::Mailbox() : ready_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

std::shared_ptr<Mailbox::Letter> Mailbox::send(Command command) {
  auto letter = std::make_shared<Letter>(Letter{.command = std::move(command)});
  if (std::this_thread::get_id() == owner_) {
    letter->command();
    letter->state = State::kDone;
    return letter;
  }
  const std::scoped_lock lock(mutex_);
  if (!closed_) queue_.push_back(letter);
  ::eventfd_write(ready_.get(), 1);
  return letter;
}

void Mailbox::post(Command command) { send(std::move(command)); }

Result<> Mailbox::call(Command command) {
  const auto letter = send(std::move(command));
  std::unique_lock lock(mutex_);
  progress_.wait_for(lock, kPatienceForAgent, [&] { return letter->state == State::kDone || closed_; });
  if (letter->state == State::kQueued) {
    queue_.remove(letter);
    return Failure(
        Error{.message = closed_ ? "the agent is stopping" : "the agent has stalled", .code = EAGAIN});
  }
  // A command that has begun may be using the caller's variables.
  progress_.wait(lock, [&] { return letter->state == State::kDone; });
  return {};
}

bool Mailbox::is_closed() {
  const std::scoped_lock lock(mutex_);
  return closed_;
}

void Mailbox::run_all() {
  eventfd_t count = 0;
  ::eventfd_read(ready_.get(), &count);
  std::unique_lock lock(mutex_);
  // Commands that come meanwhile wait for the next round, so that they cannot keep the owner from its own
  // work.
  for (auto left = queue_.size(); left > 0 && !queue_.empty(); --left) {
    const auto letter = queue_.front();
    queue_.pop_front();
    letter->state = State::kRunning;
    lock.unlock();
    letter->command();
    lock.lock();
    letter->state = State::kDone;
    progress_.notify_all();
  }
}

void Mailbox::close() {
  run_all();
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  queue_.clear();
  progress_.notify_all();
}

}  // namespace gputend

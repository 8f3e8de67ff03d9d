#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "base/fd.h"
#include "base/result.h"

namespace gputend {

// Runs other threads' commands on the thread that made it, in the order of their coming. That thread's own
// commands run at once.
class Mailbox {
 public:
  using Command = std::function<void()>;

  Mailbox();

  // Returns at once.
  void post(Command command);
  // Returns when the command has run. It fails, and the command never runs, if the owner has not got to it
  // within 10 s or has closed the mailbox.
  Result<> call(Command command);

  bool is_closed();

  // These are for the owner. Call run_all() when fd() is readable.
  int fd() const { return ready_.get(); }
  void run_all();
  void close();

 private:
  enum class State : std::uint8_t { kQueued, kRunning, kDone };
  struct Letter {
    Command command;
    State state = State::kQueued;
  };
  std::shared_ptr<Letter> send(Command command);

  const std::thread::id owner_ = std::this_thread::get_id();
  Fd ready_;
  std::mutex mutex_;
  std::condition_variable progress_;
  std::list<std::shared_ptr<Letter>> queue_;
  bool closed_ = false;
};

}  // namespace gputend

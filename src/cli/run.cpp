#include <spawn.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <thread>

#include "base/process.h"
#include "base/say.h"
#include "base/text.h"
#include "batch/processes.h"
#include "batch/tool.h"
#include "cli/ask.h"
#include "cli/batch_commands.h"
#include "cli/grant_client.h"
#include "model/cpu_list.h"

// `run`, `release` and `cancel`.
namespace gputend::cli {
namespace {

// These exit statuses are those of timeout(1) and the shell.
constexpr int kTimedOut = 124;
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;
constexpr int kSignalled = 128;

constexpr auto kPatienceForCancel = std::chrono::seconds(30);

// The command stays in our process group, so that it has the terminal and job control works on both. Gives
// its wait status.
Result<int> supervise(Words command, const Variables& variables) {
  sigset_t watched;
  sigset_t before;
  sigemptyset(&watched);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM})
    sigaddset(&watched, signal);
  pthread_sigmask(SIG_BLOCK, &watched, &before);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &before);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  auto settings = assignments(variables);
  pid_t child = 0;
  const int error = posix_spawnp(&child, command.front().c_str(), nullptr, &attributes,
                                 pointers_to(command).data(), pointers_to(settings).data());
  posix_spawnattr_destroy(&attributes);
  if (error != 0) return fail_system(error, "cannot run {}", command.front());

  int status = 0;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    siginfo_t info{};
    const int signal = ::sigwaitinfo(&watched, &info);
    const bool from_the_keyboard = info.si_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT);
    if (signal > 0 && signal != SIGCHLD && !from_the_keyboard) ::kill(child, signal);
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return status;
}

// `cancel` ends a waiting job with SIGTERM. Gives the earlier handler.
auto explain_termination() {
  const auto earlier = std::signal(SIGTERM, [](int signal) {
    constexpr std::string_view kLine = "gputend: cancelled while waiting for GPUs\n";
    std::ignore = ::write(STDERR_FILENO, kLine.data(), kLine.size());
    static_cast<void>(std::signal(signal, SIG_DFL));
    static_cast<void>(std::raise(signal));
  });
  if (earlier == SIG_IGN) static_cast<void>(std::signal(SIGTERM, earlier));
  return earlier;
}

int status_of(const Result<int>& ending) {
  if (!ending) return ending.error().code == ENOENT ? kNotFound : kCannotRun;
  return WIFEXITED(*ending) ? WEXITSTATUS(*ending) : kSignalled + WTERMSIG(*ending);
}

int exit_status(const Result<int>& ending) {
  if (!ending) say(ending.error().message);
  // A shell leaves its loop only if we die of the interrupt too.
  if (ending && WIFSIGNALED(*ending) && WTERMSIG(*ending) == SIGINT) static_cast<void>(std::raise(SIGINT));
  return status_of(ending);
}

}  // namespace

Result<int> run_with_gpus(const NodeOptions& node, const RunOptions& options, Words command) {
  GPUTEND_TRY(check_not_pretend(node));
  if (command.empty())
    return fail("run needs a command after --, as in: gputend run --gpus 2 -- python train.py");
  const auto patience = parse_duration(options.timeout);
  if (!patience && !options.timeout.empty())
    return fail("--timeout: \"{}\" is not a time such as 30s or 2h", options.timeout);
  const auto min_memory = options.min_memory ? parse_size(*options.min_memory) : 0;
  if (!min_memory)
    return fail("--min-memory: \"{}\" is not a size such as 40GB or 512MiB", *options.min_memory);
  const auto self = batch::identify(::getpid());
  if (!self) return fail("cannot find this process in /proc");
  // Tag this process before the command starts, so that a kill can never leave the command running without
  // the tag.
  if (const auto marked = batch::carry_tag(batch::tag_of(*self)); !marked)
    say(marked.error().message + "; the grant will end with this process");

  const auto gpus = count_of(static_cast<unsigned>(options.gpus), "GPU");
  const auto waiting = [&](const std::string& reason) {
    if (!options.quiet) say(fmt::format("waiting for {}: {}", gpus, reason));
  };
  const Json claim = {{"count", options.gpus},
                      {"resource", options.resource},
                      {"model", options.model},
                      {"min_memory", *min_memory}};
  const auto earlier_handler = explain_termination();
  const auto grant =
      await_grant(node.socket_path(), claim, patience ? Clock::now() + *patience : Instant::max(), waiting);
  static_cast<void>(std::signal(SIGTERM, earlier_handler));
  // If this request is lost, the agent notices by itself that we have exited.
  const auto leave = [&](const Json& body, Duration wait) {
    const auto answer = send_release(node.socket_path(), body, wait);
    if (answer && (!options.quiet || answer->value("is_error", false))) say_notes(*answer);
  };
  if (!grant && grant.error().code != ETIMEDOUT)
    return fail("cannot have {}: {}", gpus, grant.error().message);
  if (!grant) {
    leave(Json::object(), std::chrono::milliseconds(500));
    say(fmt::format("gave up on {} after {}: {}", gpus, options.timeout, grant.error().message));
    return kTimedOut;
  }
  return show(grant, [&](const Json& granted) -> Result<int> {
    // An older agent ignores what it does not know of the request.
    if (!granted.contains("notes") && (!options.model.empty() || *min_memory > 0))
      return fail("the agent is of an older release, which knows neither --model nor --min-memory");
    if (!options.quiet) say_notes(granted);
    auto variables = granted.at("variables").get<Variables>();
    variables.merge(own_variables());
    if (!options.no_binding)
      bind_to(parse_cpu_list(granted.at("cpus").get<std::string>()).value_or(CpuList{}));
    const auto ending = supervise(std::move(command), variables);
    leave({{"exit_status", status_of(ending)}}, kPatienceForAgent);
    return exit_status(ending);
  });
}

Result<int> release(const NodeOptions& node, const std::string& job_id) {
  GPUTEND_TRY(check_not_pretend(node));
  const auto answer = send_release(node.socket_path(), {{"job_id", job_id}});
  if (!answer) return fail("cannot release: {}", answer.error().message);
  const bool held = answer->value("released", 0) > 0;
  return print(fmt::format("job {} {}\n", printable(job_id), held ? "is released" : "has no grant"));
}

Result<int> cancel(const NodeOptions& node, const std::string& job_id) {
  GPUTEND_TRY(check_not_pretend(node));
  auto remains = send_cancel(node.socket_path(), job_id);
  if (!remains) return fail("cannot cancel: {}", remains.error().message);
  if (!*remains)
    return fail("no job \"{}\" of `gputend run` is waiting or running; see `gputend jobs`", job_id);
  // The agent goes on with it over a restart, so an error here only means that we cannot tell yet.
  for (const auto deadline = Clock::now() + kPatienceForCancel; remains != false;) {
    if (Clock::now() >= deadline) {
      say(fmt::format("job {} has not ended yet; a process that is stuck in the driver outlasts SIGKILL",
                      job_id));
      return 1;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    remains = send_cancel(node.socket_path(), job_id);
  }
  return print(fmt::format("job {} is cancelled\n", printable(job_id)));
}

}  // namespace gputend::cli

#include "actions/driver_tools.h"

#include <cerrno>

#include "base/environment.h"
#include "base/file_lock.h"
#include "base/log.h"
#include "base/run_child.h"
#include "sources/nvidia/library.h"

namespace gputend::actions {
namespace {

// Gives what the program printed.
Result<std::string> run_tool(const ChildCommand& command, const std::string& name, Duration timeout,
                             const std::stop_token& stop) {
  const auto child = run_child(command, Clock::now() + timeout, stop);
  GPUTEND_TRY(child);
  if (!child->ending) return fail("{} did not end within {}", name, format_duration(timeout));
  auto said = child->output.value_or("");
  if (child->ending->success) return std::string(trim(said));
  said = (said + child->errors).substr(0, 300);
  std::ranges::replace(said, '\n', ' ');
  return fail("{} {}: {}", name, child->ending->description, printable(trim(said)));
}

Result<std::string> run_own(const DriverTools& tools, const std::vector<std::string>& arguments,
                            Duration timeout, const std::stop_token& stop, const Fd& lock = {}) {
  auto words = tools.own_command;
  words.insert(words.end(), arguments.begin(), arguments.end());
  words.insert(words.end(), {"--host-root", tools.host_root});
  if (tools.driver_roots.size() == 1)
    words.insert(words.end(), {"--driver-root", tools.driver_roots.front()});
  return run_tool({.program = "/proc/self/exe", .arguments = words, .lock = lock.get()}, arguments.front(),
                  timeout, stop);
}

// nvidia-smi belongs to the driver. Below another root it would not find the driver's library by itself, and
// the other libraries there may not suit our loader.
Result<ChildCommand> find_nvidia_smi(const std::vector<Path>& driver_roots) {
  for (const auto& root : driver_roots) {
    for (const char* directory :
         {"usr/bin", "bin", "usr/local/bin", "usr/lib/nvidia/current", "usr/libexec/nvidia/tesla/bin"}) {
      const auto program = root / directory / "nvidia-smi";
      if (!present(program)) continue;
      ChildCommand command{.program = program, .arguments = {"nvidia-smi"}};
      if (const auto library = nvml::find_library(root, "libnvidia-ml.so.1"); library && root != "/")
        command.variables = environment_with({{"LD_PRELOAD", library->string()}});
      return command;
    }
  }
  return fail("cannot find the driver's nvidia-smi, which is the only way to reset its GPUs");
}

// The processes that have one of the GPUs' device files open, and the modules that hold every GPU.
std::vector<std::string> find_holders(const std::vector<const GpuState*>& gpus, const Path& host_root) {
  constexpr std::size_t kMostNamed = 8;
  std::set<std::string> files;
  for (const auto* gpu : gpus) files.insert(fmt::format("nvidia{}", gpu->identity.minor.value_or(-1)));
  std::vector<std::string> holders;
  const auto proc = host_root / "proc";
  for (const auto& name : list_names(proc)) {
    const auto pid = parse_integer<int>(name);
    const auto is_of_a_gpu = [&](const std::string& fd) {
      std::error_code ignored;
      return files.contains(std::filesystem::read_symlink(proc / name / "fd" / fd, ignored).filename());
    };
    if (pid && holders.size() < kMostNamed &&
        std::ranges::any_of(list_names(proc / name / "fd"), is_of_a_gpu))
      holders.push_back(fmt::format("process {} ({})", *pid, process_name(Directory(proc), *pid)));
  }
  if (present(host_root / "sys/module/nvidia_drm")) holders.emplace_back("the module nvidia_drm");
  return holders;
}

Result<> reset_nvidia(const DriverTools& tools, const std::vector<const GpuState*>& gpus, const Fd& lock,
                      Duration timeout, const std::stop_token& stop) {
  auto command = find_nvidia_smi(tools.driver_roots);
  GPUTEND_TRY(command);
  std::vector<std::string> addresses;
  addresses.reserve(gpus.size());
  for (const auto* gpu : gpus) addresses.push_back(gpu->identity.pci.str());
  command->arguments.insert(command->arguments.end(), {"--gpu-reset", "-i", join(addresses, ",")});
  command->lock = lock.get();
  const auto outcome = run_tool(*command, "nvidia-smi", timeout, stop);
  if (outcome) return {};
  // These come first, since a fault's text may be cut.
  const auto holders = find_holders(gpus, tools.host_root);
  return fail("{}{}", holders.empty() ? "" : "in the way: " + join(holders, ", ") + "; ",
              outcome.error().message);
}

}  // namespace

Result<std::string> DriverTools::settings(const GpuState& gpu, const std::string& wanted, Duration timeout,
                                          const std::stop_token& stop) const {
  std::vector<std::string> arguments = {"gpu-settings", gpu.identity.pci.str()};
  if (!wanted.empty()) arguments.push_back(wanted);
  return run_own(*this, arguments, timeout, stop);
}

Result<> DriverTools::check_tool(const GpuState& gpu) const {
  if (gpu.identity.vendor == Vendor::kNvidia) GPUTEND_TRY(find_nvidia_smi(driver_roots));
  if (gpu.identity.vendor == Vendor::kAmd && !present(host_root / "sys/kernel/debug/dri"))
    return fail("there is no /sys/kernel/debug/dri; is debugfs mounted?");
  return {};
}

Result<Fd> DriverTools::lock_resets(Duration timeout, const std::stop_token& stop) const {
  auto lock = lock_file(reset_lock, Clock::now());
  if (lock || lock.error().code != EWOULDBLOCK) return lock;
  log::info("waiting for an earlier reset to end");
  lock = lock_file(reset_lock, Clock::now() + timeout, stop);
  if (!lock) lock.error().message = "an earlier reset did not end within " + format_duration(timeout);
  return lock;
}

Result<> DriverTools::reset(const std::vector<const GpuState*>& gpus, const Fd& lock, Duration timeout,
                            const std::stop_token& stop) const {
  switch (gpus.front()->identity.vendor) {
    case Vendor::kNvidia:
      return reset_nvidia(*this, gpus, lock, timeout, stop);
    case Vendor::kAmd:
      // One request resets the whole hive.
      GPUTEND_TRY(run_own(*this, {"reset-amdgpu", gpus.front()->identity.pci.str()}, timeout, stop, lock));
      return {};
    case Vendor::kOther:
      break;
  }
  return fail("gputend cannot reset this kind of accelerator");
}

}  // namespace gputend::actions

#include "kubernetes/device_plugin.h"

#include <algorithm>

#include "base/log.h"
#include "base/sockets.h"
#include "kubernetes/cdi.h"
#include "kubernetes/kubelet.h"
#include "kubernetes/plugin_service.h"
#include "rpc/rpc.h"

namespace gputend::kubernetes {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCheckInterval = 1s;
// Pods that arrive while we are not registered fail, so the first retries are quick.
constexpr Duration kQuickRetry = 100ms;
constexpr int kQuickRetries = 50;
constexpr auto kTimeToBeWatched = 5s;

}  // namespace

struct DevicePlugin::Session {
  Session(const AgentApi& agent, Vendor vendor, const KubernetesSettings& settings)
      : service(agent, vendor, settings) {}
  ~Session() { service.close(); }

  PluginService service;
  rpc::Server server;
  Instant opened = Clock::now();
  bool displaced = false;
};

DevicePlugin::DevicePlugin(AgentApi& agent, Vendor vendor, KubernetesSettings settings)
    : agent_(agent), resource_(resource_of(vendor)), settings_(std::move(settings)) {
  subscription_ = agent_.on_change([this] {
    changed_ = true;
    worker_.wake();
  });
  worker_.start([this](const std::stop_token&) { return step(); });
}

DevicePlugin::~DevicePlugin() = default;

Duration DevicePlugin::step() {
  if (!changed_.exchange(false) && session_ && failures_ == 0 && session_alive() && !rival_listening()) {
    return kCheckInterval;
  }
  const auto snapshot = agent_.snapshot();
  auto current = offers(*snapshot, resource_.vendor);
  // A first list with some of the GPUs missing would fail the pods that the kubelet admits anew after a
  // reboot.
  const auto* const driver = snapshot->driver(resource_.vendor);
  if (!session_ && (current.empty() || driver == nullptr || !driver->settled)) return 1h;

  const auto incomplete = std::ranges::find(current, true, &Offer::lacks_device_nodes);
  agent_.report_problem(
      resource_.name + " devices",
      incomplete == current.end()
          ? ""
          : fmt::format("GPU {} is not offered: it has no render node, or there is no /dev/kfd",
                        incomplete->gpu));
  const auto outcome = keep_registered(*snapshot, std::move(current));
  failures_ = outcome ? 0 : std::min(failures_ + 1, kQuickRetries);
  // A kubelet that is restarting, or has yet to notice that our last session ended, is not worth a warning.
  if (outcome || failures_ > 10)
    agent_.report_problem(resource_.name, outcome ? "" : outcome.error().message);
  return failures_ > 0 && failures_ < kQuickRetries ? kQuickRetry : kCheckInterval;
}

Result<> DevicePlugin::keep_registered(const Snapshot& snapshot, std::vector<Offer> current) {
  // Only while the resource is ours: the file has the name of the vendor's plugin's.
  const auto write_spec = [&] {
    return resource_.vendor == Vendor::kNvidia && uses_cdi(settings_)
               ? write_cdi_spec(settings_.cdi_dir, snapshot)
               : Result<>();
  };

  if (session_ && session_alive()) {
    // The kubelet lets a later plugin take over, and would disconnect that one if we hung up now.
    if (rival_listening()) {
      session_->displaced = true;
      return fail("another plugin has taken it over ({}); not offering it until that plugin is removed",
                  resource_.vendor_socket);
    }
    if (!session_->displaced) {
      // A spec that cannot be written must not keep a fault from the kubelet.
      auto spec = write_spec();
      session_->service.update(std::move(current));
      return spec;
    }
  }
  session_.reset();
  GPUTEND_TRY(check_for_rivals());
  GPUTEND_TRY(write_spec());
  return open_session(std::move(current));
}

bool DevicePlugin::session_alive() const {
  // A kubelet that starts deletes our socket; one that hangs up does not dial again.
  return present(own_socket()) &&
         (session_->service.watched() || Clock::now() - session_->opened < kTimeToBeWatched);
}

bool DevicePlugin::rival_listening() const {
  const auto socket = Path(settings_.device_plugin_dir) / resource_.vendor_socket;
  return present(socket) && is_listening(socket);
}

Result<> DevicePlugin::check_for_rivals() const {
  const auto kubelet = Path(settings_.device_plugin_dir) / "kubelet.sock";
  if (!is_listening(kubelet)) return fail("no kubelet is listening on {}", kubelet.string());
  const auto refuse = [](const std::string& evidence) {
    return fail("another plugin serves it ({}); not offering it until that plugin is removed", evidence);
  };
  if (rival_listening()) return refuse(resource_.vendor_socket);
  if (is_listening(own_socket())) return refuse("another gputend");
  // A plugin does not say which resource it serves, but only a live one keeps devices healthy. Where the
  // pod-resources socket is not mounted, the names above are all there is to go by.
  if (!present(settings_.pod_resources_socket)) return {};
  const auto devices = allocatable_devices(settings_.pod_resources_socket, resource_.name);
  // The call is rate-limited, and old kubelets lack it.
  if (!devices && failures_ < kQuickRetries) return Failure(devices.error());
  if (devices.value_or(0) > 0) return refuse("the kubelet has healthy devices from it");
  return {};
}

Result<> DevicePlugin::open_session(std::vector<Offer> current) {
  const auto count = current.size();
  auto session = std::make_unique<Session>(agent_, resource_.vendor, settings_);
  session->service.update(std::move(current));
  auto server = rpc::serve(own_socket(), session->service);
  GPUTEND_TRY(server);
  session->server = std::move(*server);
  GPUTEND_TRY(register_plugin(settings_.device_plugin_dir, resource_.socket, resource_.name));
  session_ = std::move(session);
  log::info("registered {} of {} with the kubelet", count, resource_.name);
  return {};
}

}  // namespace gputend::kubernetes

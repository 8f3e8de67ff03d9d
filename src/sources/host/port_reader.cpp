#include "sources/host/port_reader.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include <cerrno>
#include <future>

#include "sources/host/rdma_sysfs.h"
#include "sources/reader.h"
#include "sources/wire.h"

namespace gputend {
namespace {

constexpr Duration kPatienceWithReading(100);
// A card's product data can be slow to read, and each card has its own.
constexpr Duration kPatienceWithDescription(20);

// Runs one call at a time, each on a thread of its own. So a call that never returns costs one thread, and is
// waited for only once. Destroying it waits for the call.
template <class T>
class BlockingCall {
 public:
  // Does nothing until the last call's result has been taken.
  template <class Call>
  void start(Call call, Duration patience) {
    if (pending_.valid()) return;
    pending_ = std::async(std::launch::async, std::move(call));
    pending_.wait_for(patience);
  }
  std::optional<T> take() {
    return pending_.valid() && !is_stuck() ? std::optional(pending_.get()) : std::nullopt;
  }
  bool is_stuck() const {
    return pending_.valid() && pending_.wait_for(Duration()) != std::future_status::ready;
  }

 private:
  std::future<T> pending_;
};

class WatchedDevice {
 public:
  WatchedDevice(const Path& host_root, const std::string& name, std::vector<PortIdentity> listed)
      : device_(host_root, name), listed_(std::move(listed)) {}

  bool is(const std::vector<PortIdentity>& listed) const { return listed == listed_; }
  bool is_stuck() const { return describing_.is_stuck() || reading_.is_stuck(); }

  std::vector<Port> read(const std::string& default_interface) {
    if (!described_) {
      describing_.start([this] { return device_.describe(listed_); }, kPatienceWithDescription);
      described_ = describing_.take();
    }
    if (described_) {
      // A device that is always slow is reported one round late.
      auto late = reading_.take();
      reading_.start([this, default_interface] { return device_.read(*described_, default_interface); },
                     kPatienceWithReading);
      if (auto ports = reading_.take()) return std::move(*ports);
      if (late) return std::move(*late);
    }
    std::vector<Port> unread;
    for (const auto& identity : described_.value_or(listed_)) unread.push_back({.identity = identity});
    return unread;
  }

 private:
  rdma::Device device_;
  std::vector<PortIdentity> listed_;
  std::optional<std::vector<PortIdentity>> described_;
  BlockingCall<std::vector<PortIdentity>> describing_;
  BlockingCall<std::vector<Port>> reading_;
};

std::vector<Port> read_all_ports(const Path& host_root, std::map<std::string, WatchedDevice>& devices) {
  const auto listed = rdma::list_devices(host_root);
  std::erase_if(devices, [&](const auto& entry) {
    const auto& [name, device] = entry;
    return (!listed.contains(name) || !device.is(listed.at(name))) && !device.is_stuck();
  });
  const auto default_interface = rdma::default_interface(host_root);
  std::vector<Port> ports;
  for (const auto& [name, identities] : listed) {
    auto& device = devices.try_emplace(name, host_root, name, identities).first->second;
    std::ranges::move(device.read(default_interface), std::back_inserter(ports));
  }
  return ports;
}

}  // namespace

void run_port_reader(const Path& host_root) {
  ::prctl(PR_SET_NAME, "gputend-ports");
  std::map<std::string, WatchedDevice> devices;
  for (char request = 0;;) {
    const auto size = ::recv(kReaderSocket, &request, 1, 0);
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0) ::_exit(0);
    const auto packet = encode_ports(read_all_ports(host_root, devices));
    ::send(kReaderSocket, packet.data(), packet.size(), MSG_NOSIGNAL);
  }
}

}  // namespace gputend

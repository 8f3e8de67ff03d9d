#pragma once

#include <map>

#include "sources/driver.h"
#include "sources/nvidia/mig.h"

namespace gputend {

class NvidiaDevice final : public Device {
 public:
  NvidiaDevice(const nvml::Library& library, Path host_root, PciAddress pci)
      : library_(library), api_(library.api), host_root_(std::move(host_root)), pci_(pci) {}

  std::variant<Sample, Unread> sample(bool thorough) override;
  Identity identify() override;
  std::optional<Event> wait(Instant deadline) override;

 private:
  struct FarEnd {
    bool is_switch = false;
    std::optional<PciAddress> pci;
  };

  void read_thoroughly(nvml::GpuCalls& gpu);
  void read_activity(nvml::GpuCalls& gpu);
  void describe(nvml::GpuCalls& gpu, Identity& identity);
  void trace_links(nvml::GpuCalls& gpu, Identity& identity);
  Directory sysfs() const;
  Unread unread(nvml::Status status, bool lost);
  std::vector<HostFile> device_nodes(std::optional<int> minor) const;
  void subscribe();
  void unsubscribe();

  const nvml::Library& library_;
  const nvml::Api& api_;
  Path host_root_;
  PciAddress pci_;
  nvml::Handle handle_ = nullptr;
  nvml::EventSet events_ = nullptr;  // this GPU's alone, so that its errors reach no other
  Instant next_subscription_;
  Sample last_;
  nvml::Profiler profiler_{api_};
  nvml::MigSampler mig_{api_};
  Instant links_counted_;
  std::string clique_;              // when the fabric was last ready
  bool mig_enabled_ = false;        // when the driver last said
  std::map<int, FarEnd> far_ends_;  // by link
};

}  // namespace gputend

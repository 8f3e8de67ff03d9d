#pragma once

#include <memory>

#include "sources/driver.h"
#include "sources/source.h"

namespace gputend {

// Reads a driver on the agent's own thread. Only for drivers that cannot block: simulated and captured.
class InlineSource final : public Source {
 public:
  InlineSource(Vendor vendor, std::unique_ptr<Driver> driver, Duration interval)
      : vendor_(vendor), driver_(std::move(driver)), interval_(interval) {}

  Vendor vendor() const override { return vendor_; }
  std::vector<Report> collect(Instant now) override;
  void set_interval(Duration interval) override {
    interval_ = interval;
    next_sample_ = {};
  }
  void detach(const Detached& detached) override;

 private:
  Vendor vendor_;
  std::unique_ptr<Driver> driver_;
  Duration interval_;
  std::vector<Sampler> samplers_;
  Instant next_sample_;
  Detached detached_;
};

}  // namespace gputend

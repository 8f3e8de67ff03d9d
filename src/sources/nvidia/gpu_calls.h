#pragma once

#include <optional>
#include <string>

#include "base/text.h"
#include "sources/nvidia/nvml_api.h"

namespace gputend::nvml {

constexpr bool means_lost(Status status) {
  return status == kErrorGpuIsLost || status == kErrorResetRequired || status == kErrorGpuNotFound;
}

// One round of calls on one GPU. Any failure is an unknown value; those that concern the GPU are remembered.
class GpuCalls {
 public:
  explicit GpuCalls(Handle handle) : handle_(handle) {}

  template <class Signature, class... Args>
  Status call(const Function<Signature>& function, Args... args) {
    // A lost GPU can take seconds over each further call.
    if (lost_ != kSuccess) return lost_;
    const Status status = function(handle_, args...);
    if (means_lost(status)) lost_ = status;
    succeeded_ = succeeded_ || status == kSuccess;
    unexplained_ = unexplained_ || status == kErrorUnknown;
    return status;
  }

  // For functions whose last parameter receives the value.
  template <class T = unsigned, class Signature, class... Args>
  std::optional<T> get(const Function<Signature>& function, Args... args) {
    T value{};
    return call(function, args..., &value) == kSuccess ? std::optional(value) : std::nullopt;
  }

  // For functions that give two numbers, of which the first is wanted.
  std::optional<unsigned> first(const Function<Status(Handle, unsigned*, unsigned*)>& function) {
    unsigned value = 0;
    unsigned other = 0;
    return call(function, &value, &other) == kSuccess ? std::optional(value) : std::nullopt;
  }

  std::string text(const Function<Status(Handle, char*, unsigned)>& function) {
    std::array<char, kTextSize + 1> buffer{};
    return call(function, buffer.data(), kTextSize) == kSuccess ? printable(buffer.data()) : "";
  }

  // kSuccess, unless a call said the GPU is lost.
  Status lost() const { return lost_; }
  // Some drivers say no more than "unknown error" of a GPU that has left the bus.
  bool only_errors() const { return unexplained_ && !succeeded_; }

 private:
  Handle handle_;
  Status lost_ = kSuccess;
  bool succeeded_ = false;
  bool unexplained_ = false;
};

}  // namespace gputend::nvml

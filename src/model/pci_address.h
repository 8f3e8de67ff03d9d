#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gputend {

struct PciAddress {
  std::uint32_t domain = 0;
  std::uint8_t bus = 0;
  std::uint8_t device = 0;
  std::uint8_t function = 0;

  // Takes the kernel's form, NVML's long one, lspci's without a domain and the Xid's without a function.
  static std::optional<PciAddress> parse(std::string_view text);

  // The kernel's form: 0000:3b:00.0.
  std::string str() const;

  auto operator<=>(const PciAddress&) const = default;
};

}  // namespace gputend

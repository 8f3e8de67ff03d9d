#include "model/pci_address.h"

#include <fmt/core.h>

#include "base/text.h"

namespace gputend {

std::optional<PciAddress> PciAddress::parse(std::string_view text) {
  const auto dot = text.find('.');
  const bool has_function = dot != std::string_view::npos;
  auto parts = split(text.substr(0, dot), ':');
  if (parts.size() == 2 && has_function) parts.insert(parts.begin(), "0");
  if (parts.size() != 3) return std::nullopt;
  const auto domain = parse_integer<std::uint32_t>(parts[0], 16);
  const auto bus = parse_integer<std::uint8_t>(parts[1], 16);
  const auto device = parse_integer<std::uint8_t>(parts[2], 16);
  const auto function = parse_integer<std::uint8_t>(has_function ? text.substr(dot + 1) : "0");
  if (!domain || !bus || !device || !function || *device > 31 || *function > 7) return std::nullopt;
  return PciAddress{.domain = *domain, .bus = *bus, .device = *device, .function = *function};
}

std::string PciAddress::str() const {
  return fmt::format("{:04x}:{:02x}:{:02x}.{}", domain, bus, device, function);
}

}  // namespace gputend

#include "sources/host/rdma_sysfs.h"

#include <cerrno>

#include "sources/pci_bus.h"

namespace gputend::rdma {
namespace {

std::string link_target(const Path& link) {
  std::error_code no_link;
  return std::filesystem::read_symlink(link, no_link).filename();
}

// "4: ACTIVE"
std::optional<PortState> parse_state(std::string_view text) {
  using enum PortState;
  constexpr std::array kStates = {kDown, kDown, kInit, kArmed, kActive, kActive};
  const auto number = parse_integer<std::size_t>(take(text, ":"));
  return number && *number < kStates.size() ? std::optional(kStates.at(*number)) : std::nullopt;
}

LinkLayer layer_of(const Directory& device, int port) {
  // Older kernels call EFA's link layer InfiniBand.
  if (device.text("device/vendor") == "0x1d0f") return LinkLayer::kEfa;
  const auto name = lower(device.text(fmt::format("ports/{}/link_layer", port)));
  return name == "unknown" ? LinkLayer::kEfa : from_name<LinkLayer>(name).value_or(LinkLayer::kUnknown);
}

// The interface may be under a bond, a bridge or a VLAN, or several of them.
bool carries(const Path& interface, const std::string& name, int depth = 0) {
  constexpr int kMostLayers = 4;
  return depth < kMostLayers &&
         std::ranges::any_of(
             list_names(interface),
             [&](const std::string& link) {
               return link.starts_with("upper_") &&
                      (link == "upper_" + name || carries(interface / link, name, depth + 1));
             });
}

// A bond in the card's hardware has one RDMA device. In any other, each member keeps its own.
bool is_one_of_several_members(const Path& interface) {
  if (!present(interface / "bonding_slave")) return false;
  return std::ranges::count_if(list_names(interface / "master"), [&](const std::string& link) {
           return link.starts_with("lower_") &&
                  !list_names(interface / "master" / link / "device/infiniband").empty();
         }) > 1;
}

}  // namespace

std::map<std::string, std::vector<PortIdentity>> list_devices(const Path& host_root) {
  const auto root = host_root / "sys/class/infiniband";
  std::map<std::string, std::vector<PortIdentity>> devices;
  for (const auto& name : list_names(root)) {
    const auto parent = link_target(root / name / "device");
    // Subfunctions, and the devices for managing a ConnectX-8's planes, are further views of a physical port.
    if (contains(parent, ".sf.") || name.starts_with("smi") || present(root / name / "device/physfn") ||
        !link_target(root / name / "device/physfn").empty())
      continue;
    for (const auto& port : list_names(root / name / "ports")) {
      if (const auto number = parse_integer<int>(port))
        devices[name].push_back(
            {.device = printable(name), .number = *number, .pci = PciAddress::parse(parent)});
    }
  }
  return devices;
}

bool is_elsewhere(const Path& host_root, PciAddress pci) {
  const PciBus bus(host_root);
  const auto device = bus.device(pci);
  if (bus.is_released(pci)) return true;
  // A bond has one RDMA device, on the card's first function.
  for (const auto& name : list_names(device / "net")) {
    if (pci.function != 0 && present(device / "net" / name / "bonding_slave")) return true;
  }
  const bool exclusive = Directory(host_root).text("sys/module/ib_core/parameters/netns_mode") == "N";
  return exclusive && present(device / "driver");
}

std::string default_interface(const Path& host_root) {
  // In a container, /proc/net is the container's own network even in the host's /proc.
  const Directory proc(host_root / "proc");
  auto routes = proc.text("1/net/route");
  const bool sees_init = !routes.empty();
  if (!sees_init) routes = proc.text("net/route");
  // The kernel lists the default routes first, by their metrics.
  for (const auto line : split(routes, '\n')) {
    const auto fields = split(line, '\t');
    if (fields.size() > 7 && fields[1] == "00000000" && fields[7] == "00000000")
      return std::string(fields[0]);
  }
  // IPv6's come last. One that leads to lo only rejects what has no route.
  routes = proc.read(sees_init ? "1/net/ipv6_route" : "net/ipv6_route").value_or("");
  for (const auto line : split(routes, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() == 10 && fields[1] == "00" && fields[9] != "lo") return std::string(fields[9]);
  }
  return "";
}

// A bridge has four functions, which no InfiniBand NIC has, and only some of them may carry the mark. Only
// root can read that, so for others the fourth function is the sign.
bool Device::is_bridge(const PortIdentity& port) const {
  if (port.layer != LinkLayer::kInfiniband) return false;
  const auto has_mark = [](const Result<std::string>& data) {
    return data && contains(*data, "SMDL=SW_MNG");
  };
  const auto own = Directory(path_).attribute("device/vpd");
  if (has_mark(own) || !port.pci) return has_mark(own);
  const auto function = [&](std::uint8_t number) {
    auto address = *port.pci;
    address.function = number;
    return path_ / "device/.." / address.str();
  };
  if (!present(function(3) / "infiniband") || present(function(3) / "physfn")) return false;
  return (!own && own.error().code == EACCES) ||
         std::ranges::any_of(std::array<std::uint8_t, 4>{0, 1, 2, 3}, [&](std::uint8_t number) {
           return has_mark(Directory(function(number)).attribute("vpd"));
         });
}

std::vector<PortIdentity> Device::describe(std::vector<PortIdentity> ports) const {
  const Directory device(path_);
  auto model = std::string(trim(device.text("hca_type") + " " + device.text("board_id")));
  if (model.empty()) model = trim(device.text("device/vendor") + " " + device.text("device/device"));
  for (auto& port : ports) {
    port.layer = layer_of(device, port.number);
    port.model = printable(model);
    port.is_bridge = is_bridge(port);
  }
  return ports;
}

// Each file can cost a command to the firmware, so none is read that the state makes needless.
std::optional<PortSample> Device::read_state(const PortIdentity& port) {
  const Directory files(path_ / "ports" / std::to_string(port.number));
  const auto state = port.layer == LinkLayer::kEfa ? PortState::kPresent : parse_state(files.text("state"));
  if (!state) return std::nullopt;
  PortSample sample{.state = *state};
  if (state == PortState::kDown) {
    const auto physical = files.text("phys_state");
    std::string_view name = physical;
    take(name, ":");
    sample.physical_state = printable(trim(name));
  } else {
    const auto rate = files.text("rate");
    sample.gigabits = parse_real(rate.substr(0, rate.find(' ')));
    // A link that went down between the two reads shows a low rate that means nothing.
    if (sample.gigabits < std::exchange(rates_[port.number], sample.gigabits) &&
        parse_state(files.text("state")) != state)
      return read_state(port);
  }
  if (!sample.is_up() && port.layer == LinkLayer::kInfiniband) {
    // A port keeps the address that a subnet manager once gave it.
    const auto lid = parse_integer(after(files.text("lid"), "0x").value_or(""), 16);
    sample.has_been_up = lid > 0U && lid < 0xffffU;
  }
  // A bridge refuses to give its counters, and the kernel logs an error each time. So does one that we have
  // not recognised, which is why a first failure is also the last attempt.
  const auto [tried, first] = has_counters_.try_emplace(port.number, !port.is_bridge);
  if (tried->second) sample.link_downs = parse_integer(files.text("counters/link_downed"));
  if (first) tried->second = sample.link_downs.has_value();
  return sample;
}

// These files take no lock and ask no firmware, unlike an interface's `speed`.
void Device::read_interfaces(Port& port, const std::string& default_interface) const {
  const auto interfaces = path_ / "device/net";
  for (const auto& name : list_names(interfaces)) {
    const Directory files(interfaces / name);
    // IPoIB's child interfaces have the same parent as the port's own.
    if (files.number("dev_port").value_or(0) != port.identity.number - 1 ||
        files.number("iflink") != files.number("ifindex"))
      continue;
    if (!default_interface.empty()) {
      // The route may be on a bond or a bridge, and on a VLAN of any of them.
      const auto base = default_interface.substr(0, default_interface.find('.'));
      port.identity.is_management = base == name || base == link_target(interfaces / name / "master") ||
                                    carries(interfaces / name, default_interface);
    }
    if (!port.sample) return;
    port.sample->is_bond_member =
        port.identity.layer == LinkLayer::kEthernet && is_one_of_several_members(interfaces / name);
    port.sample->carrier_losses = parse_integer(files.text("carrier_down_count"));
    port.sample->has_been_up = port.sample->has_been_up || files.number("carrier_up_count") > 0;
    return;
  }
}

std::vector<Port> Device::read(const std::vector<PortIdentity>& ports, const std::string& default_interface) {
  std::vector<Port> found;
  found.reserve(ports.size());
  for (const auto& identity : ports) {
    auto& port = found.emplace_back(Port{identity, read_state(identity)});
    // Beyond two, ports are planes or representors, and an interface's number says nothing of its port.
    if (ports.size() <= kMostCabledPorts) read_interfaces(port, default_interface);
  }
  return found;
}

}  // namespace gputend::rdma

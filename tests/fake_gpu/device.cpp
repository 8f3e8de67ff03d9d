#include "device.h"

#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>
#include <list>
#include <set>
#include <sstream>

#include "../fake_nvml/state.h"

namespace fake_gpu {
namespace {

using fake_nvml::lookup;

constexpr std::size_t kFreeBytes = std::size_t{160} << 10U;
constexpr std::size_t kLargeAllocation = kFreeBytes * 2 / 5;
// Addresses are far apart, so that a kernel that leaves its buffer is caught.
constexpr unsigned kAllocationShift = 32;

struct Device {
  std::string owner;  // the start of its keys
  std::set<int> peers;
  double seconds = 0;
  int loaded_launches = 0;
  Status error = kOk;
};

struct Allocation {
  int device = 0;
  std::vector<char> bytes;
  std::optional<std::size_t> bad_bit;
  std::size_t stuck_lines = 0;
};

std::vector<Device> devices;
int current = -1;
std::vector<Allocation> allocations;

Device& device() { return devices.at(static_cast<std::size_t>(current)); }
std::string behaviour() { return value_of(current, "runtime").value_or(""); }

void spend(double amount, const std::string& rate, double usual) {
  device().seconds += amount / std::stod(value_of(current, rate).value_or(std::to_string(usual)));
}

// A transfer is aligned, or begins at the start of a cell, so no piece of 16 bytes crosses a stuck line.
template <class Function>
void for_pieces(Bits address, std::size_t bytes, const Function& function) {
  auto& allocation = allocations.at((address >> kAllocationShift) - 1);
  const std::size_t offset = address & 0xffffffffU;
  if (offset + bytes > allocation.bytes.size()) throw std::out_of_range("an address beyond its buffer");
  for (std::size_t done = 0; done < bytes; done += 16) {
    if (allocation.bad_bit) allocation.bytes.at(*allocation.bad_bit) |= 1;
    function(&allocation.bytes[(offset + done) & ~allocation.stuck_lines], done,
             std::min<std::size_t>(16, bytes - done));
  }
}

void read(void* to, Bits from, std::size_t bytes) {
  for_pieces(from, bytes, [&](const char* piece, std::size_t done, std::size_t size) {
    std::memcpy(static_cast<char*>(to) + done, piece, size);
  });
}

void write(Bits to, const void* from, std::size_t bytes) {
  for_pieces(to, bytes, [&](char* piece, std::size_t done, std::size_t size) {
    std::memcpy(piece, static_cast<const char*>(from) + done, size);
  });
}

Status guarded(const std::function<void()>& work) {
  if (current < 0) return kNoContext;
  try {
    if (device().error == kOk) work();
  } catch (const std::exception& error) {
    std::cerr << "fake GPU: " << error.what() << '\n';
    device().error = kIllegalAddress;
  }
  return device().error;
}

std::optional<std::string> find_owner(const std::string& uuid) {
  for (int gpu = 0; lookup(std::to_string(gpu) + ".pci"); ++gpu) {
    for (int slot = -1; slot < 8; ++slot) {
      auto owner = std::to_string(gpu) + (slot < 0 ? "." : ".mig" + std::to_string(slot) + ".");
      if (lookup(owner + "uuid") == uuid) return owner;
    }
  }
  return std::nullopt;
}

}  // namespace

Status initialise(const char* visible) {
  if (!devices.empty()) return kOk;
  if (visible == nullptr) devices.push_back({.owner = "0."});
  std::istringstream list(visible != nullptr ? visible : "");
  for (std::string uuid; std::getline(list, uuid, ',');) {
    if (const auto owner = find_owner(uuid)) devices.push_back({.owner = *owner});
  }
  return devices.empty() ? kNoDevice : kOk;
}

int device_count() { return static_cast<int>(devices.size()); }
int selected() { return current; }

Status select(int device) {
  current = device;
  return device >= 0 && device < device_count() ? kOk : kInvalid;
}

// A partition has what it does not state from its GPU.
std::optional<std::string> value_of(int device, const std::string& key) {
  const auto& owner = devices.at(static_cast<std::size_t>(device)).owner;
  const auto own = lookup(owner + key);
  return own ? own : lookup(owner.substr(0, owner.find('.') + 1) + key);
}

unsigned sms(int device) { return static_cast<unsigned>(std::stoul(value_of(device, "sms").value_or("1"))); }

Status load_module(const std::string& ptx, const Module** module) {
  static std::list<Module> modules;
  if (const auto log = lookup("driver.loads"))
    std::ofstream(*log, std::ios::app) << value_of(current, "uuid").value() << '\n';
  return guarded([&] { *module = &modules.emplace_back(parse_ptx(ptx)); });
}

Status free_memory(std::size_t* available, std::size_t* total) {
  return guarded([&] {
    *available = *total = std::stoull(value_of(current, "free_bytes").value_or(std::to_string(kFreeBytes)));
  });
}

Status allocate(Bits* address, std::size_t bytes) {
  if (current < 0) return kNoContext;
  const bool large = bytes > kLargeAllocation;
  if (large && behaviour() == "refuse") return kNoMemory;
  // New memory has whatever was there before.
  auto& allocation = allocations.emplace_back(Allocation{current, std::vector<char>(bytes, '\x5a')});
  if (const auto offset = value_of(current, "bad_bit"); offset && large)
    allocation.bad_bit = std::stoul(*offset);
  if (const auto line = value_of(current, "stuck_line"); line && large)
    allocation.stuck_lines = std::size_t{1} << std::stoul(*line);
  *address = Bits{allocations.size()} << kAllocationShift;
  return kOk;
}

void* allocate_on_host(std::size_t bytes) {
  static std::list<std::vector<Bits>> buffers;
  return buffers.emplace_back((bytes / sizeof(Bits)) + 1).data();
}

Status upload(Bits to, const void* from, std::size_t bytes) {
  return guarded([&] {
    write(to, from, bytes);
    spend(static_cast<double>(bytes), "host_link_rate", 52e9);
  });
}

Status download(void* to, Bits from, std::size_t bytes) {
  return guarded([&] {
    read(to, from, bytes);
    spend(static_cast<double>(bytes), "host_link_rate", 52e9);
  });
}

Status enable_peer(int peer) { return device().peers.insert(peer).second ? kOk : kInvalid; }

Status copy_between(Bits to, Bits from, std::size_t bytes) {
  return guarded([&] {
    const int sender = allocations.at((from >> kAllocationShift) - 1).device;
    if (!device().peers.contains(sender)) throw std::runtime_error("a copy that would go through the host");
    std::vector<char> data(bytes);
    read(data.data(), from, bytes);
    if (value_of(sender, "bad_peer_copies") || value_of(current, "bad_peer_copies")) data.at(100) ^= 4;
    write(to, data.data(), bytes);
    spend(static_cast<double>(bytes), "peer_rate", 370e9);
  });
}

Status launch(const Kernel& kernel, unsigned blocks, unsigned threads, void** arguments) {
  return guarded([&] {
    if (behaviour() == "idle") return;
    std::size_t moved = 0;
    std::size_t stored = 0;  // of the products, only a burn-in's store much
    const Hardware hardware{.load =
                                [&](void* to, Bits from, std::size_t bytes) {
                                  read(to, from, bytes);
                                  moved += bytes;
                                },
                            .store =
                                [&](Bits to, const void* from, std::size_t bytes) {
                                  write(to, from, bytes);
                                  moved += bytes;
                                  stored += bytes;
                                },
                            .sms = sms(current),
                            .errs =
                                [](unsigned sm, bool tensor) {
                                  const auto bad =
                                      value_of(current, tensor ? "bad_tensor_sm" : "bad_fp32_sm");
                                  return bad == "all" || bad == std::to_string(sm);
                                }};
    // It multiplies so slowly that a test is content with short launches.
    const double products = run_kernel(kernel, blocks, threads, arguments, hardware);
    const auto until_hot = value_of(current, "launches_until_hot");
    const bool is_hot = until_hot && products > 0 && stored > kLargeAllocation / 2 &&
                        ++device().loaded_launches > std::stoi(*until_hot);
    spend(is_hot ? 10 * products : products, "multiplication_rate", 1e7);
    spend(static_cast<double>(moved), "memory_rate", 2.9e12);
  });
}

Status synchronize() {
  if (current < 0) return kNoContext;
  fake_nvml::wait_until([] { return behaviour() != "hang"; }, std::chrono::hours(1));
  // Raised rather than provoked: a real segmentation fault would be written to the kernel's log.
  if (behaviour() == "crash") static_cast<void>(std::raise(SIGKILL));
  if (behaviour() == "ecc") device().error = kEcc;
  return device().error;
}

double now() { return device().seconds; }

}  // namespace fake_gpu

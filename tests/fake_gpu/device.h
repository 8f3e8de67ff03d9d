#pragma once

#include <optional>

#include "ptx.h"

// The GPUs behind the fake CUDA and the fake HIP. Each has a little memory, runs kernels on the interpreter,
// and has a clock that goes by the work that it does, and not by the host's.
//
// These keys of a GPU's state make it misbehave:
//   bad_bit OFFSET       bit 0 of that byte of its largest allocation always reads as 1
//   stuck_line BIT       that bit of an address within that allocation is always 0
//   bad_fp32_sm SM       an SM's FP32 units err; "all" for every SM
//   bad_tensor_sm SM     the same for its tensor cores
//   bad_peer_copies 1    it damages what it receives from a peer, or sends to one
//   host_link_rate, memory_rate, peer_rate, multiplication_rate     for a second
//   launches_until_hot N after so many launches of a burn-in, it multiplies at a tenth of its rate
//   free_bytes BYTES     what it says is free
//   runtime HOW          hang, crash, ecc, idle (kernels do nothing), refuse (large allocations) or
//                        unknown-architecture (HIP loads no kernels)
namespace fake_gpu {

// The two runtimes have the same numbers.
enum Status : std::uint16_t {
  kOk = 0,
  kInvalid = 1,
  kNoMemory = 2,
  kNoDevice = 100,
  kBadImage = 200,
  kNoContext = 201,
  kEcc = 214,
  kIllegalAddress = 700
};

// The GPUs that a list of UUIDs names become the devices. Without a list there is the first.
Status initialise(const char* visible);
int device_count();
Status select(int device);
std::optional<std::string> value_of(int device, const std::string& key);
int selected();
unsigned sms(int device);

Status load_module(const std::string& ptx, const Module** module);
Status free_memory(std::size_t* available, std::size_t* total);
Status allocate(Bits* address, std::size_t bytes);
void* allocate_on_host(std::size_t bytes);
Status upload(Bits to, const void* from, std::size_t bytes);
Status download(void* to, Bits from, std::size_t bytes);
Status enable_peer(int peer);
Status copy_between(Bits to, Bits from, std::size_t bytes);
Status launch(const Kernel& kernel, unsigned blocks, unsigned threads, void** arguments);
Status synchronize();
// The selected GPU's clock, in seconds.
double now();

}  // namespace fake_gpu

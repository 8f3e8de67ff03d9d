// A stand-in for ROCm's libamdhip64, compiled against the real header. It cannot run AMD's machine code. It
// checks that the code object is for the GPU at hand and has the kernel, and then runs the PTX of the same
// source, from the file that "driver.ptx" names.
#include <elf.h>
#include <hip/hip_runtime_api.h>

#include <cstdlib>
#include <fstream>
#include <list>
#include <sstream>

#include "../fake_nvml/state.h"
#include "device.h"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
// NOLINTBEGIN(concurrency-mt-unsafe, performance-no-int-to-ptr)
struct ihipEvent_t {
  double seconds = 0;
};

struct ihipModule_t {
  std::string_view object;
  const fake_gpu::Module* ptx = nullptr;
};

namespace {

hipError_t result(fake_gpu::Status status) { return static_cast<hipError_t>(status); }
fake_gpu::Bits address_of(const void* pointer) { return reinterpret_cast<fake_gpu::Bits>(pointer); }

}  // namespace

hipError_t hipInit(unsigned /*flags*/) {
  return result(fake_gpu::initialise(std::getenv("ROCR_VISIBLE_DEVICES")));
}

const char* hipGetErrorName(hipError_t status) {
  return status == hipErrorECCNotCorrectable ? "hipErrorECCNotCorrectable" : "hipErrorUnknown";
}

hipError_t hipDeviceGet(hipDevice_t* device, int ordinal) {
  *device = ordinal;
  return ordinal < fake_gpu::device_count() ? hipSuccess : hipErrorInvalidDevice;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  *value = attribute == hipDeviceAttributeMultiprocessorCount ? static_cast<int>(fake_gpu::sms(device)) : 0;
  return *value > 0 || attribute == hipDeviceAttributeIntegrated ? hipSuccess : hipErrorInvalidValue;
}

hipError_t hipDeviceGetPCIBusId(char* text, int size, int device) {
  fake_gpu::value_of(device, "pci").value().copy(text, static_cast<std::size_t>(size));
  return hipSuccess;
}

hipError_t hipDeviceCanAccessPeer(int* possible, int /*device*/, int /*peer*/) {
  *possible = 1;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) { return result(fake_gpu::select(device)); }
hipError_t hipDeviceEnablePeerAccess(int peer, unsigned /*flags*/) {
  return result(fake_gpu::enable_peer(peer));
}
hipError_t hipDeviceSynchronize() { return result(fake_gpu::synchronize()); }

// The low byte of the flags is the architecture, as LLVM's "User Guide for AMDGPU Backend" numbers it.
hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  constexpr Elf64_Word kGfx942 = 0x4c;
  const auto& header = *static_cast<const Elf64_Ehdr*>(image);
  if (header.e_machine != EM_AMDGPU || header.e_type != ET_DYN || (header.e_flags & 0xffU) != kGfx942 ||
      fake_gpu::value_of(fake_gpu::selected(), "runtime") == "unknown-architecture")
    return hipErrorNoBinaryForGpu;
  static std::list<ihipModule_t> modules;
  *module = &modules.emplace_back(ihipModule_t{{static_cast<const char*>(image), header.e_shoff}});
  std::ostringstream ptx;
  ptx << std::ifstream(fake_nvml::lookup("driver.ptx").value()).rdbuf();
  return result(fake_gpu::load_module(ptx.str(), &(*module)->ptx));
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  if (module->object.find('\0' + std::string(name) + ".kd") == std::string_view::npos)
    return hipErrorNotFound;
  *function = reinterpret_cast<hipFunction_t>(const_cast<fake_gpu::Kernel*>(&module->ptx->kernels.at(name)));
  return hipSuccess;
}

hipError_t hipMemGetInfo(size_t* available, size_t* total) {
  return result(fake_gpu::free_memory(available, total));
}

hipError_t hipMalloc(void** pointer, size_t bytes) {
  fake_gpu::Bits address = 0;
  const auto status = fake_gpu::allocate(&address, bytes);
  *pointer = reinterpret_cast<void*>(address);
  return result(status);
}

hipError_t hipHostMalloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  *pointer = fake_gpu::allocate_on_host(bytes);
  return hipSuccess;
}

hipError_t hipMemcpyHtoD(hipDeviceptr_t to, void* from, size_t bytes) {
  return result(fake_gpu::upload(address_of(to), from, bytes));
}
hipError_t hipMemcpyDtoH(void* to, hipDeviceptr_t from, size_t bytes) {
  return result(fake_gpu::download(to, address_of(from), bytes));
}
hipError_t hipMemcpyDtoD(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes) {
  return result(fake_gpu::copy_between(address_of(to), address_of(from), bytes));
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned blocks, unsigned /*y*/, unsigned /*z*/,
                                 unsigned threads, unsigned /*threads_y*/, unsigned /*threads_z*/,
                                 unsigned /*shared*/, hipStream_t /*stream*/, void** arguments,
                                 void** /*extra*/) {
  return result(fake_gpu::launch(*reinterpret_cast<fake_gpu::Kernel*>(function), blocks, threads, arguments));
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned /*flags*/) {
  static std::list<ihipEvent_t> events;
  *event = &events.emplace_back();
  return hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t /*stream*/) {
  event->seconds = fake_gpu::now();
  return hipSuccess;
}

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end) {
  *milliseconds = static_cast<float>(1000 * (end->seconds - start->seconds));
  return hipSuccess;
}
// NOLINTEND(concurrency-mt-unsafe, performance-no-int-to-ptr)
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

// Preloaded before ROCm's real libamdhip64, it takes the calls that need a GPU and adds on the CPU.
// FAKE_HIP makes it misbehave: wrong or ecc.
#include <hip/hip_runtime_api.h>

#include <cstdlib>
#include <cstring>
#include <string>

namespace {

bool behaves(const std::string& so) {
  const char* const how = std::getenv("FAKE_HIP");
  return how != nullptr && how == so;
}

dim3 launched_blocks;
dim3 launched_threads;

}  // namespace

hipError_t hipMalloc(void** pointer, size_t bytes) {
  *pointer = std::malloc(bytes);
  return hipSuccess;
}

hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind /*kind*/) {
  std::memcpy(to, from, bytes);
  return hipSuccess;
}

// The compiler turns <<<blocks, threads>>> into these two calls and the next.
hipError_t __hipPushCallConfiguration(dim3 blocks, dim3 threads, size_t /*shared*/, hipStream_t /*stream*/) {
  launched_blocks = blocks;
  launched_threads = threads;
  return hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3* blocks, dim3* threads, size_t* /*shared*/,
                                     hipStream_t* /*stream*/) {
  *blocks = launched_blocks;
  *threads = launched_threads;
  return hipSuccess;
}

hipError_t hipLaunchKernel(const void* /*kernel*/, dim3 blocks, dim3 threads, void** arguments,
                           size_t /*shared*/, hipStream_t /*stream*/) {
  const auto vector = [&](int i) { return *static_cast<unsigned**>(arguments[i]); };
  for (unsigned i = 0; i < blocks.x * threads.x; ++i) vector(2)[i] = vector(0)[i] + vector(1)[i];
  if (behaves("wrong")) vector(2)[blocks.x] ^= 1U;
  return hipSuccess;
}

hipError_t hipGetLastError() { return hipSuccess; }

hipError_t hipDeviceSynchronize() { return behaves("ecc") ? hipErrorECCNotCorrectable : hipSuccess; }

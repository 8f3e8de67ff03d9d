#pragma once

#include <cstddef>

// The part of the CUDA driver's binary interface that we use; cuda_api_test.cpp holds it against cuda.h.
// NOLINTBEGIN(readability-identifier-naming)
namespace gputend::cuda {

using Status = unsigned;
using Pointer = unsigned long long;  // into the GPU's memory
using Handle = void*;                // a context, module, function or stream

// clang-format off
#define GPUTEND_CUDA_FUNCTIONS(X) \
  X(Init, (unsigned)) \
  X(GetErrorName, (Status, const char**)) \
  X(DeviceGet, (int*, int)) \
  X(DevicePrimaryCtxRetain, (Handle*, int)) \
  X(CtxSetCurrent, (Handle)) \
  X(ModuleLoadData, (Handle*, const void*)) \
  X(ModuleGetFunction, (Handle*, Handle, const char*)) \
  X(MemAlloc_v2, (Pointer*, std::size_t)) \
  X(MemcpyHtoD_v2, (Pointer, const void*, std::size_t)) \
  X(MemcpyDtoH_v2, (void*, Pointer, std::size_t)) \
  X(LaunchKernel, (Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**)) \
  X(CtxSynchronize, ())
// clang-format on

struct Api {
#define GPUTEND_MEMBER(name, parameters) Status(*name) parameters = nullptr;
  GPUTEND_CUDA_FUNCTIONS(GPUTEND_MEMBER)
#undef GPUTEND_MEMBER
};

}  // namespace gputend::cuda
// NOLINTEND(readability-identifier-naming)

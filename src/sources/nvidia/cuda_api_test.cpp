#include "sources/nvidia/cuda_api.h"

#include <cuda.h>
#include <gtest/gtest.h>

#include "sources/nvidia/test_abi.h"

namespace gputend {

SAME_STRUCT(CUctx_st, void);
SAME_STRUCT(CUmod_st, void);
SAME_STRUCT(CUfunc_st, void);
SAME_STRUCT(CUstream_st, void);

namespace {

TEST(CudaApi, SignaturesAreTheHeaders) {
#define CHECK(name, parameters) \
  EXPECT_TRUE((std::is_same_v<OursT<decltype(&cu##name)>, decltype(cuda::Api::name)>)) << #name;
  GPUTEND_CUDA_FUNCTIONS(CHECK)
#undef CHECK
}

}  // namespace
}  // namespace gputend

// What `helm test` compiles and runs on an AMD GPU: it adds two vectors, and checks every sum.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr unsigned kBlocks = 4096;
constexpr unsigned kThreads = 256;
constexpr unsigned kLength = kBlocks * kThreads;
constexpr size_t kBytes = kLength * sizeof(unsigned);

__global__ void add(const unsigned* left, const unsigned* right, unsigned* sums) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  sums[i] = left[i] + right[i];
}

void check(const char* step, hipError_t status) {
  if (status == hipSuccess) return;
  std::printf("%s failed with %s\n", step, hipGetErrorName(status));
  std::exit(1);
}

unsigned* copy_to_gpu(const std::vector<unsigned>& values) {
  unsigned* copy = nullptr;
  check("allocating on the GPU", hipMalloc(&copy, kBytes));
  check("copying to the GPU", hipMemcpy(copy, values.data(), kBytes, hipMemcpyHostToDevice));
  return copy;
}

int main() {
  // Every bit varies, and the sums start wrong, so that a kernel that did nothing cannot pass.
  std::vector<unsigned> left, right, sums;
  for (unsigned i = 0; i < kLength; ++i) {
    left.push_back(i * 2654435761U);
    right.push_back(~i * 40503U);
    sums.push_back(~(left[i] + right[i]));
  }
  unsigned* const on_gpu[] = {copy_to_gpu(left), copy_to_gpu(right), copy_to_gpu(sums)};
  add<<<kBlocks, kThreads>>>(on_gpu[0], on_gpu[1], on_gpu[2]);
  check("starting the kernel", hipGetLastError());
  check("running the kernel", hipDeviceSynchronize());
  check("copying from the GPU", hipMemcpy(sums.data(), on_gpu[2], kBytes, hipMemcpyDeviceToHost));

  unsigned wrong = 0;
  for (unsigned i = 0; i < kLength; ++i) wrong += sums[i] != left[i] + right[i];
  if (wrong > 0) std::printf("%u of %u sums came out wrong\n", wrong, kLength);
  return wrong > 0;
}

#include "gpu_test/libraries.h"

#include <dlfcn.h>

#include <algorithm>

#include "sources/nvidia/library.h"

// NOLINTBEGIN(concurrency-mt-unsafe): this process has one thread
namespace gputend::gpu_test {
namespace {

constexpr const char* kRocmLibraries = "opt/rocm/lib";

class Resolver {
 public:
  explicit Resolver(void* library) : library_(library) {}

  template <class Pointer>
  void operator()(Pointer& pointer, const std::string& prefix, const std::string& name) {
    if (name.empty()) return;
    pointer = reinterpret_cast<Pointer>(::dlsym(library_, (prefix + name).c_str()));
    if (pointer == nullptr) missing_ = prefix + name;
  }
  Result<RuntimeApi> finish(const RuntimeApi& api) const {
    if (!missing_.empty()) return fail("the GPU's runtime is too old: it has no {}", missing_);
    return api;
  }

 private:
  void* library_;
  std::string missing_;
};

}  // namespace

Result<RuntimeApi> load_cuda(const std::vector<Path>& driver_roots) {
  ::setenv("CUDA_CACHE_DISABLE", "1", 1);  // The cache would be written to root's home.
  void* library = nullptr;
  for (const auto& root : driver_roots) {
    if (library == nullptr && root == "/") library = ::dlopen("libcuda.so.1", RTLD_NOW);
    const auto file = nvml::find_library(root, "libcuda.so.1");
    if (library != nullptr || !file) continue;
    // The driver opens its compilers by name, which below another root finds only what is loaded already.
    for (const auto& name : list_names(file->parent_path())) {
      if (name.starts_with("libnvidia-gpucomp.so") || name.starts_with("libnvidia-ptxjitcompiler.so"))
        ::dlopen((file->parent_path() / name).c_str(), RTLD_LAZY);
    }
    library = ::dlopen(file->c_str(), RTLD_NOW);
    if (library == nullptr) return fail("cannot load CUDA: {}", ::dlerror());
  }
  if (library == nullptr) return fail("cannot find libcuda.so.1");
  RuntimeApi api;
  Resolver resolve(library);
#define GPUTEND_RESOLVE(name, hip_name, parameters) resolve(api.name, "cu", #name);
  GPUTEND_RUNTIME_FUNCTIONS(GPUTEND_RESOLVE)
#undef GPUTEND_RESOLVE
  return resolve.finish(api);
}

Result<RuntimeApi> load_hip() {
  void* library = nullptr;
  std::string error;
  for (const char* name : {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"}) {
    for (const auto& directory : {Path(), Path("/") / kRocmLibraries}) {
      if (library == nullptr) library = ::dlopen((directory / name).c_str(), RTLD_NOW);
      if (library == nullptr && !directory.empty() && present(directory / name)) error = ::dlerror();
    }
  }
  if (!error.empty() && library == nullptr) return fail("cannot load ROCm: {}", error);
  if (library == nullptr)
    return fail("cannot find ROCm's libamdhip64 in /{} or on the loader's path", kRocmLibraries);
  RuntimeApi api;
  Resolver resolve(library);
#define GPUTEND_RESOLVE(name, hip_name, parameters) resolve(api.name, "hip", hip_name);
  GPUTEND_RUNTIME_FUNCTIONS(GPUTEND_RESOLVE)
#undef GPUTEND_RESOLVE
  resolve(api.hipSetDevice, "hip", "SetDevice");
  resolve(api.hipDeviceEnablePeerAccess, "hip", "DeviceEnablePeerAccess");
  resolve(api.hipGetErrorName, "hip", "GetErrorName");
  return resolve.finish(api);
}

// /opt/rocm is usually an absolute link, which cannot be followed from outside.
bool has_rocm(const Path& root) {
  const auto names = list_names(root / "opt");
  return std::ranges::count(names, "rocm") > 0;
}

}  // namespace gputend::gpu_test
// NOLINTEND(concurrency-mt-unsafe)

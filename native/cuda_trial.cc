#ifdef __linux__

#include "cuda_trial.h"

#include "shared_library.h"

namespace vramkit {

// allocateWithCuda(bytes): CUDA's code, for the first visible device. The memory stays until the process ends.
Napi::Value AllocateWithCuda(const Napi::CallbackInfo& info) {
  SharedLibrary cuda("libcuda.so.1");
  if (!cuda.loaded()) throw Napi::Error::New(info.Env(), cuda.error());
  cuda.Pin();

  int code = 0;
  const auto call = [&](const char* name, auto... arguments) {
    auto* function = cuda.Find<int(decltype(arguments)...)>(name);
    if (!function) throw Napi::Error::New(info.Env(), std::string("libcuda.so.1 has no ") + name);
    if (code == 0) code = function(arguments...);
  };
  int device = 0;
  void* context = nullptr;
  unsigned long long address = 0;
  call("cuInit", 0u);
  call("cuDeviceGet", &device, 0);
  call("cuDevicePrimaryCtxRetain", &context, device);
  call("cuCtxSetCurrent", context);
  call("cuMemAlloc_v2", &address, static_cast<size_t>(info[0].As<Napi::Number>().Int64Value()));
  return Napi::Number::New(info.Env(), code);
}

}  // namespace vramkit

#endif

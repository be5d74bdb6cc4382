// A CUDA program on the first visible device. It obeys its standard input, and answers each step with "done":
//   take MIB   allocate and fill that much      drop   free the latest block      sleep MS
// It exits with 3 when the card has no room.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "cuda-driver.h"

[[noreturn]] void Fail(int status, const std::string& message) {
  std::fprintf(stderr, "cuda-job: %s\n", message.c_str());
  std::exit(status);
}

void* Find(const char* name) {
  static void* library = dlopen("libcuda.so.1", RTLD_NOW);
  void* function = library ? dlsym(library, name) : nullptr;
  if (!function) Fail(1, dlerror());
  return function;
}

void Check(const char* name, CUresult result) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) Fail(3, "out of memory");
  if (result != CUDA_SUCCESS) Fail(1, std::string(name) + " gave CUDA error " + std::to_string(result));
}

#define CALL(name, ...) Check(#name, reinterpret_cast<decltype(&name)>(Find(#name))(__VA_ARGS__))

// Only with the first allocation, so that until then the card shows nothing of us.
void StartCuda() {
  static CUcontext context = nullptr;
  if (context) return;
  CUdevice device;
  CALL(cuInit, 0);
  CALL(cuDeviceGet, &device, 0);
  CALL(cuDevicePrimaryCtxRetain, &context, device);
  CALL(cuCtxSetCurrent, context);
}

int main() {
  std::vector<CUdeviceptr> blocks;
  size_t amount;
  for (std::string step; std::cin >> step; std::cout << "done" << std::endl) {
    if (step == "take" && std::cin >> amount) {
      StartCuda();
      CALL(cuMemAlloc_v2, &blocks.emplace_back(), amount << 20);
      CALL(cuMemsetD8_v2, blocks.back(), 1, amount << 20);
      CALL(cuCtxSynchronize);
    } else if (step == "drop" && !blocks.empty()) {
      CALL(cuMemFree_v2, blocks.back());
      blocks.pop_back();
    } else if (step == "sleep" && std::cin >> amount) {
      usleep(amount * 1000);
    } else {
      Fail(1, "cannot do " + step);
    }
  }
}

// A stand-in for libcuda over the simulated machine in VRAMKIT_SIMULATE_FILE, for the rehearsal.
#include <cstdlib>
#include <cstring>

#include "../../../native/simulator/interface.h"
#include "cuda-driver.h"

namespace {

constexpr int64_t kContextBytes = 420 << 20;
constexpr auto kInvalidContext = static_cast<CUresult>(201);
constexpr auto kNoDevice = static_cast<CUresult>(100);

int position = -1;
bool has_context = false;

CUresult Change(int64_t bytes) {
  const int outcome = vramkitAllocate(std::getenv("VRAMKIT_SIMULATE_FILE"), position, bytes);
  using namespace vramkit::simulator;
  if (outcome == kNoRoom || outcome == kOverLimit) return CUDA_ERROR_OUT_OF_MEMORY;
  return outcome == kDone ? CUDA_SUCCESS : kNoDevice;
}

}  // namespace

// A simulated device's UUID ends in its position.
CUresult cuInit(unsigned) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (!visible || !std::strchr(visible, '-')) return kNoDevice;
  position = std::atoi(std::strrchr(visible, '-') + 1);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  *context = reinterpret_cast<CUcontext>(&position);
  return Change(kContextBytes);
}

CUresult cuCtxSetCurrent(CUcontext context) {
  has_context = context != nullptr;
  return CUDA_SUCCESS;
}

// A block's address is its size.
CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
  *address = bytes;
  return has_context ? Change(bytes) : kInvalidContext;
}

CUresult cuMemFree_v2(CUdeviceptr address) { return Change(-static_cast<int64_t>(address)); }

CUresult cuMemsetD8_v2(CUdeviceptr, unsigned char, size_t) { return CUDA_SUCCESS; }

CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }

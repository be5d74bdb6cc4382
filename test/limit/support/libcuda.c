// A stand-in for libcuda that takes its memory through ioctl, as the real one does. With -DUNSEEN it does not.
#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>

int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
#ifndef UNSEEN
  static uint64_t handle = 100;
  uint64_t parameters[16] = {[8] = bytes}, call[6] = {1 | 2ULL << 32, ++handle | 0x40ULL << 32, (uintptr_t)parameters};
  if (ioctl(-1, 0xc030462b, call) != 0 || call[5] != 0) return 2;
#endif
  return 0;
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
  static int has_context;
  return has_context++ ? 0 : cuMemAlloc_v2(NULL, 518 << 20);
}

int cuInit(unsigned flags) { return 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = 0; }
int cuCtxSetCurrent(void* context) { return 0; }

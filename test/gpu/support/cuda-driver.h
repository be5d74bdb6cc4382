// The few calls of CUDA's driver library that the job makes, so that it builds with no toolkit.
// To have the compiler check them against NVIDIA's own: c++ -fsyntax-only -include cuda.h cuda-job.cc
#pragma once

#include <cstddef>

#ifndef CUDA_VERSION
enum CUresult : int { CUDA_SUCCESS = 0, CUDA_ERROR_OUT_OF_MEMORY = 2 };
using CUdevice = int;
using CUdeviceptr = unsigned long long;
using CUcontext = struct CUctx_st*;
#endif

extern "C" {
CUresult cuInit(unsigned flags);
CUresult cuDeviceGet(CUdevice* device, int ordinal);
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device);
CUresult cuCtxSetCurrent(CUcontext context);
CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t bytes);
CUresult cuMemsetD8_v2(CUdeviceptr address, unsigned char value, size_t bytes);
CUresult cuCtxSynchronize();
CUresult cuMemFree_v2(CUdeviceptr address);
}

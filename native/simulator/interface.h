// What the simulator exports besides NVML's own functions.
#pragma once

#include <cstdint>

#if !defined(VRAMKIT_SIMULATOR)
#define SIMULATOR_EXPORT
#elif defined(_WIN32)
#define SIMULATOR_EXPORT __declspec(dllexport)
#else
#define SIMULATOR_EXPORT __attribute__((visibility("default")))
#endif

namespace vramkit::simulator {
// lib/testing/allocate.ts has the words for each.
enum Outcome : int { kDone, kNoRoom, kUnusable, kTaken, kProhibited, kNeedsReset, kOverLimit };
}  // namespace vramkit::simulator

extern "C" {

// Names the machine file that NVML's functions answer from, on the calling thread. Threads that name the same file
// share one started NVML, and must take turns.
SIMULATOR_EXPORT void vramkitSelectMachine(const char* path);

// Changes what this process holds on a device by `bytes`, which may be negative. Returns an Outcome.
SIMULATOR_EXPORT int vramkitAllocate(const char* path, int device, int64_t bytes);
}

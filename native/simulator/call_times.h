// How long a real driver takes to answer. On an H200, nvidia-ml-py read the memory in 9 µs, made that call and the three
// process lists in 32 µs, and took 190 µs for them with three busy processes. The figures include Python's own share.
#pragma once

#include <chrono>

#include "layout.h"

namespace vramkit::simulator {

constexpr std::chrono::nanoseconds kMemoryCallTime{9'000};
constexpr std::chrono::nanoseconds kListCallTime{(32'000 - 9'000) / 3};
constexpr std::chrono::nanoseconds kListedProcessTime{(190'000 - 32'000) / 3};

// Spins, as no sleep is that short.
inline void TakeRealTime(const Device& device, std::chrono::nanoseconds time) {
  if (!device.real_call_times) return;
  const auto end = std::chrono::steady_clock::now() + time;
  while (std::chrono::steady_clock::now() < end) continue;
}

}  // namespace vramkit::simulator

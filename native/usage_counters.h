// Windows' performance counters for each process's GPU memory, which NVML cannot give under Windows' display driver.
// lib/probe/nvml/counters.ts matches what is written here to cards and processes.
#pragma once

#include <string>

#include "reading.h"

namespace vramkit {

// The files to load. Both are empty where there are no counters to read.
struct CounterLibraries {
  std::string pdh;  // has the counters
  std::string gdi;  // lists the display adapters

  bool operator==(const CounterLibraries& other) const { return pdh == other.pdh && gdi == other.gdi; }
};

#ifdef _WIN32

// Must never be destroyed, because the thread that opens the counters is never joined. One caller at a time.
class UsageCounters {
 public:
  explicit UsageCounters(CounterLibraries libraries);

  // Writes the adapters and the counters' values, or why there are none. Opening the counters can take seconds, so the
  // first call starts that on another thread, and a call waits for it only if `wait` is set.
  void Write(bool wait, Reading& out);

  // An adapter gets a new id when its driver restarts.
  void ForgetAdapters();

 private:
  struct State;
  State& state_;
};

#else

class UsageCounters {
 public:
  explicit UsageCounters(const CounterLibraries&) {}
  void Write(bool, Reading& out) { out.Flag(false); }
  void ForgetAdapters() {}
};

#endif

}  // namespace vramkit

// The machine that NVML's functions answer from on the calling thread.
#pragma once

#include <chrono>

#include "machine.h"

namespace vramkit::simulator {

struct Selection {
  // Starts on the machine, unless that has been done. False if its file cannot be used.
  bool Open();
  // Catches up with processes that have died, and with a file that has been replaced.
  void NoticeChanges();

  std::string path;
  std::unique_ptr<Machine> machine;  // null until NVML is started
  int64_t pid_namespace = 0;
  std::chrono::steady_clock::time_point noticed_at;
};

Selection& Selected();

}  // namespace vramkit::simulator

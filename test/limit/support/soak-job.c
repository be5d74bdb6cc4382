// soak-job SIMULATOR STEP...: a job on a simulated card, which starts far sooner than Node would.
// A step is PAUSE_MS:MIB. The job pauses and then takes that much, or frees its latest block if MIB is 0.
// It prints what became of each allocation, as a number from native/simulator/interface.h.
// For each allocation that took a second, which is how long the guard waits for a holder, it prints `s` on standard error.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int count, char** words) {
  int (*allocate)(const char*, int, int64_t) = dlsym(dlopen(words[1], RTLD_NOW), "vramkitAllocate");
  const char* machine = getenv("VRAMKIT_SIMULATE_FILE");
  const int device = atoi(getenv("CUDA_VISIBLE_DEVICES"));
  int64_t latest_bytes = 0;
  for (int at = 2; at < count; at++) {
    int pause_ms, mib;
    if (sscanf(words[at], "%d:%d", &pause_ms, &mib) != 2) return 1;
    usleep(pause_ms * 1000);
    const int64_t bytes = mib > 0 ? (int64_t)mib << 20 : -latest_bytes;
    const double started = seconds();
    const int outcome = allocate(machine, device, bytes);
    if (seconds() - started >= 1) dprintf(STDERR_FILENO, "s");
    latest_bytes = mib > 0 && outcome == 0 ? bytes : 0;
    if (mib > 0) dprintf(STDOUT_FILENO, "%d", outcome);
  }
}

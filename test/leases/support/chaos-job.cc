// A job that allocates slowly on a simulated card. A thousand starts of Node would take minutes.
// Arguments: the simulator library, a log, MiB, a pause in ms, and the ms after which it is killed (0: never).
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>

int main(int, char** argv) {
  const auto allocate = reinterpret_cast<int (*)(const char*, int, int64_t)>(dlsym(dlopen(argv[1], RTLD_NOW), "vramkitAllocate"));
  const int log = open(argv[2], O_WRONLY | O_APPEND);
  const int64_t half = atoll(argv[3]) << 19;
  const int pause_us = atoi(argv[4]) * 1000;
  const itimerval death{{0, 0}, {0, atoi(argv[5]) * 1000}};
  signal(SIGALRM, [](int) { raise(SIGKILL); });
  setitimer(ITIMER_REAL, &death, nullptr);

  for (int step = 0; step < 2; step++) {
    usleep(pause_us);
    const int outcome = allocate(getenv("VRAMKIT_SIMULATE_FILE"), atoi(getenv("CUDA_VISIBLE_DEVICES")), half);
    if (outcome != 0) return write(log, outcome == 1 ? "M" : "?", 1);
  }
  usleep(pause_us);
  return write(log, ".", 1) != 1;
}

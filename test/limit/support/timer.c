// Prints the mean time in ns of some calls over kernel-driver.c, and of starting a process, for the benchmark.
#define _GNU_SOURCE
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { LIVE = 10000, BATCH = 100, BATCHES = 200, CALLS = 1000000, STARTS = 50, CLIENT = 1, CARD = 2 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

// The parameters are on pages of their own, away from the stack: the library has to check that it can read both.
static void allocate(uint32_t handle) {
  static _Alignas(4096) uint64_t parameters[16], call[6];
  parameters[8] = 2 << 20;
  call[0] = CLIENT | (uint64_t)CARD << 32, call[1] = handle | 0x40ULL << 32, call[2] = (uintptr_t)parameters;
  if (ioctl(-1, 0xc030462b, call) != 0 || call[5] != 0) exit(1);
}

static double time_of_call(unsigned long request) {
  uint64_t call[4] = {0};
  const double start = now();
  for (int at = 0; at < CALLS; at++) ioctl(-1, request, call);
  return (now() - start) / CALLS;
}

int main(void) {
  ioctl(-1, 0xc030462b, (uint64_t[6]){CLIENT | (uint64_t)CLIENT << 32, CARD | 0x80ULL << 32});
  uint32_t oldest = 100, next = oldest;
  while (next < oldest + LIVE) allocate(next++);
  double allocating = 0;
  for (int batch = 0; batch < BATCHES; batch++) {
    const double start = now();
    for (int at = 0; at < BATCH; at++) allocate(next++);
    allocating += now() - start;
    for (int at = 0; at < BATCH; at++) ioctl(-1, 0xc0104629, (uint32_t[]){CLIENT, CARD, oldest++, 0});
  }

  const double start = now();
  for (int at = 0; at < STARTS; at++) {
    pid_t pid;
    if (posix_spawn(&pid, "/bin/true", NULL, NULL, (char*[]){"true", NULL}, environ) != 0) return 1;
    waitpid(pid, NULL, 0);
  }
  const double starting = (now() - start) / STARTS;
  // The stand-in answers 0x4600, a frame buffer's request, without a system call, whose noise would hide ours.
  printf("{\"allocation\":%f,\"other\":%f,\"control\":%f,\"start\":%f}\n", allocating / BATCHES / BATCH,
         time_of_call(0x4600), time_of_call(0xc020462a), starting);
}

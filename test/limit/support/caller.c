// Makes the calls that its standard input spells out, and answers each line with one.
//   call FROM REQUEST ARGUMENT PARAMETERS ENTRIES   → RESULT ERRNO REACHED_DRIVER ARGUMENT PARAMETERS ENTRIES
//     FROM is "-", or a library that is to make the call. The last three are bytes in hex, each pointed to from the one
//     before; or "-" for none, "null", or "wild" for an address that is not mapped.
//   fork, exec, closefds, clearenv, nofds, stall, overtake → the pid of the process that reads on
// With -DLIBRARY it is such a library.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

int call_ioctl(unsigned long request, void* argument) {
  volatile int result = ioctl(-1, request, argument);
  return result;
}

#ifndef LIBRARY

extern __thread unsigned driver_calls;
extern void (*driver_on_take)(uint32_t*, uint64_t);
extern void (*driver_on_free)(uint32_t);

struct bytes {
  unsigned char* data;  // of exactly its size, so that a sanitizer sees a read past the end
  size_t size;
};

static struct bytes parse(const char* text) {
  if (!strcmp(text, "-") || !strcmp(text, "null")) return (struct bytes){NULL, 0};
  if (!strcmp(text, "wild")) return (struct bytes){(void*)0x7000, 0};
  struct bytes bytes = {malloc(strlen(text) / 2), strlen(text) / 2};
  for (size_t at = 0; at < bytes.size; at++) sscanf(text + 2 * at, "%2hhx", bytes.data + at);
  return bytes;
}

static void print_and_free(struct bytes bytes) {
  printf(" %s", bytes.size ? "" : "-");
  for (size_t at = 0; at < bytes.size; at++) printf("%02x", bytes.data[at]);
  if (bytes.size) free(bytes.data);
}

static void call(void) {
  static char from[4096], words[3][4096];
  unsigned long request;
  if (scanf("%4095s %lx %4095s %4095s %4095s", from, &request, words[0], words[1], words[2]) != 5) exit(2);
  struct bytes parts[3];
  for (int part = 0; part < 3; part++) parts[part] = parse(words[part]);
  // The pointers that were there are put back, so that the answer can be compared with a recording.
  void *before[2], **pointers[2] = {NULL, NULL};
  for (int part = 0; part < 2; part++) {
    if (!strcmp(words[part + 1], "-")) continue;
    pointers[part] = (void**)(parts[part].data + (part == 0 ? 16 : 8));
    before[part] = *pointers[part];
    *pointers[part] = parts[part + 1].data;
  }
  int (*make)(unsigned long, void*) = call_ioctl;
  if (strcmp(from, "-")) make = dlsym(dlopen(from, RTLD_NOW), "call_ioctl");
  driver_calls = 0;
  errno = 0;
  const int result = make(request, parts[0].data), error = errno;
  for (int part = 0; part < 2; part++) {
    if (pointers[part]) *pointers[part] = before[part];
  }
  printf("%d %d %u", result, error, driver_calls);
  for (int part = 0; part < 3; part++) print_and_free(parts[part]);
  puts("");
}

static void stall(uint32_t* handle, uint64_t bytes) { raise(SIGSTOP); }

// As another thread that gets a handle for 64 MiB just when the driver has freed it, under job.mjs's first card.
static void take_freed_handle(uint32_t handle) {
  uint64_t parameters[16] = {[8] = 64 << 20};
  call_ioctl(0xc030462b, (uint64_t[6]){0xc1d00001 | 0x100ULL << 32, handle | 0x40ULL << 32, (uintptr_t)parameters});
}

int main(int count, char** words) {
  setvbuf(stdin, NULL, _IONBF, 0);
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (count > 1) printf("%d\n", getpid());
  int forked = 0;
  for (char step[16]; scanf("%15s", step) == 1;) {
    if (!strcmp(step, "call")) {
      call();
      continue;
    }
    if (!strcmp(step, "exec")) execl(words[0], words[0], "again", NULL);
    if (!strcmp(step, "fork") && !(forked = fork() == 0)) pause();
    if (!strcmp(step, "clearenv")) clearenv();
    if (!strcmp(step, "stall")) driver_on_take = stall;
    if (!strcmp(step, "overtake")) driver_on_free = take_freed_handle;
    if (!strcmp(step, "nofds")) setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0});
    for (int fd = 3; !strcmp(step, "closefds") && fd < 1024; fd++) close(fd);
    printf("%d\n", getpid());
  }
  // Node closes the input when the parent dies.
  if (forked) sleep(120);
}

#endif

// The library that holds a job to its size. It is preloaded into every process of the job, and this is the only call
// that it wraps: NVIDIA's libraries all ask the kernel for video memory through ioctl.
#include <atomic>
#include <cstdarg>

#include "../old_glibc.h"
#include "driver_calls.h"

namespace {

using namespace vramkit::limit;

std::atomic<Ioctl*> next_ioctl;

int IoctlOfKernel(int fd, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  return static_cast<int>(syscall(SYS_ioctl, fd, request, argument));
}

// At load as well, because dlsym is not safe in a signal handler or after a fork, and ioctl is.
__attribute__((constructor)) void FindNextIoctl() {
  Ioctl* next = HasLibdl() ? reinterpret_cast<Ioctl*>(dlsym(RTLD_NEXT, "ioctl")) : IoctlOfKernel;
  next_ioctl.store(next, std::memory_order_relaxed);
}

}  // namespace

extern "C" __attribute__((visibility("default"))) int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);

  if (!next_ioctl.load(std::memory_order_relaxed)) FindNextIoctl();
  Ioctl* next = next_ioctl.load(std::memory_order_relaxed);
  if (!IsWatched(request)) return next(fd, request, argument);
  return PerformWithinLimit({next, fd, request, argument, __builtin_return_address(0)});
}

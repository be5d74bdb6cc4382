// The calls to NVIDIA's kernel driver that take memory, free it, or ask how much there is.
#pragma once

#include "nvidia_abi.h"

namespace vramkit::limit {

using Ioctl = int(int fd, unsigned long request, ...);

struct DriverCall {
  Ioctl* next;
  int fd;
  unsigned long request;
  void* argument;
  const void* caller;  // an address in the code that made the call
};

// The kernel, too, reads only the low half of a request.
inline bool IsWatched(unsigned long request) {
  switch (static_cast<uint32_t>(request)) {
    case nvidia::kAllocateRequest:
    case nvidia::kShortAllocateRequest:
    case nvidia::kHeapRequest:
    case nvidia::kFreeRequest:
    case nvidia::kControlRequest:
      return true;
    default:
      return false;
  }
}

// Returns, and leaves in errno, what the driver did, or would have if the card were as small as the limit.
int PerformWithinLimit(const DriverCall& call);

}  // namespace vramkit::limit

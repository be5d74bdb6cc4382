// The part of the NVIDIA kernel driver's interface that a limit needs, as it is from driver 535 on. NVIDIA does not
// promise it: test/limit/support/abi.cc holds every line against the headers of the open kernel modules.
#pragma once

#include <sys/ioctl.h>

#include <cstdint>

namespace nvidia {

using Handle = uint32_t;

// Makes an object of some class. CUDA takes its memory so.
struct Allocate {
  Handle client, parent, handle;
  uint32_t object_class;
  void* parameters;
  uint32_t unused[4];
  uint32_t status;
};

struct ShortAllocate {
  Handle client, parent, handle;
  uint32_t object_class;
  void* parameters;
  uint32_t unused;
  uint32_t status;
};

// The start of the parameters of kVideoMemoryClass.
struct MemoryParameters {
  uint32_t unused_a[2];
  uint32_t flags;
  uint32_t unused_b[3];
  uint32_t attributes;
  uint32_t unused_c[9];
  uint64_t size;  // comes back rounded up
};

// The start of the parameters of kCardClass.
struct CardParameters {
  uint32_t instance;
};

// The older way to take and free memory. Vulkan uses it.
struct Heap {
  Handle client, parent;
  uint32_t function;
  uint32_t unused_a[2];
  uint32_t status;
  uint32_t unused_b[5];
  Handle handle;
  uint32_t unused_c;
  uint32_t flags, attributes;
  uint32_t unused_d[7];
  uint64_t size;
  uint64_t unused_e[11];
};

// Frees an object and its children.
struct Free {
  Handle client, parent, handle;
  uint32_t status;
};

struct Control {
  Handle client, object;
  uint32_t command;
  uint32_t unused;
  void* parameters;
  uint32_t parameters_size;
  uint32_t status;
};

struct SizeEntry {
  uint32_t index, kib;
};

// The parameters of kAskSizes. Those of kAskSizesInline are a 32-bit count, and then the entries themselves.
struct SizeList {
  uint32_t count;
  SizeEntry* entries;
};

constexpr uint32_t kAllocateRequest = _IOWR('F', 0x2b, Allocate);
constexpr uint32_t kShortAllocateRequest = _IOWR('F', 0x2b, ShortAllocate);
constexpr uint32_t kHeapRequest = _IOWR('F', 0x4a, Heap);
constexpr uint32_t kFreeRequest = _IOWR('F', 0x29, Free);
constexpr uint32_t kControlRequest = _IOWR('F', 0x2a, Control);

constexpr uint32_t kVideoMemoryClass = 0x40;
constexpr uint32_t kCardClass = 0x80;
constexpr uint32_t kSubdeviceClass = 0x2080;  // a card's child, which is asked for sizes

constexpr uint32_t kHeapAllocate = 2;
constexpr uint32_t kHeapFree = 3;

constexpr uint32_t kAddressSpaceOnly = 0x80000;  // a flag
constexpr uint32_t kPlaceShift = 25;             // two bits of the attributes
constexpr uint32_t kOnCard = 0;
constexpr uint32_t kOnHost = 1;

constexpr uint32_t kAskSizes = 0x20801301;
constexpr uint32_t kAskSizesInline = 0x20801303;
constexpr uint32_t kRamSize = 7;
constexpr uint32_t kTotalRamSize = 8;
constexpr uint32_t kHeapSize = 9;
constexpr uint32_t kHeapFreeSize = 0x16;
constexpr uint32_t kUsableRamSize = 0x20;

constexpr uint32_t kOk = 0;
constexpr uint32_t kNoMemory = 0x51;

}  // namespace nvidia

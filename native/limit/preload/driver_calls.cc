#include "driver_calls.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "../old_glibc.h"
#include "holdings.h"

namespace vramkit::limit {

namespace {

using namespace nvidia;

// The driver rounds a size up to its page, which is at most this unless a program asks for a larger one.
constexpr int64_t kLargestUsualPage = 2 << 20;
// More than any card has, and small enough that no sum overflows.
constexpr uint64_t kMostBytes = uint64_t{1} << 50;

int64_t Bounded(uint64_t bytes) { return static_cast<int64_t>(bytes < kMostBytes ? bytes : kMostBytes); }
uint32_t PlaceOf(uint32_t attributes) { return attributes >> kPlaceShift & 3; }

// Tells a bad pointer, which must get the driver's error and not a crash of ours.
class PointerCheck {
 public:
  template <typename Struct>
  bool operator()(const Struct* pointer) {
    const uintptr_t first = reinterpret_cast<uintptr_t>(pointer), last = first + sizeof(Struct) - 1;
    return first >= kPage && last > first && CanRead(first / kPage) && CanRead(last / kPage);
  }

 private:
  static constexpr uintptr_t kPage = 4096;

  // This system call copies 8 bytes from the address before it rejects its first argument, and so changes nothing.
  bool CanRead(uintptr_t page) {
    if (page != readable_ && syscall(SYS_rt_sigprocmask, -1, page * kPage, nullptr, 8) != 0 && errno == EFAULT) return false;
    readable_ = page;
    return true;
  }

  // Most arguments lie on the stack, right beside this.
  uintptr_t readable_ = reinterpret_cast<uintptr_t>(this) / kPage;
};

// NVML asks for sizes as CUDA does. Monitors inside a job get the truth.
bool IsMonitor(const void* caller) {
  Dl_info library;
  if (!HasLibdl() || !dladdr(caller, &library) || !library.dli_fname) return false;
  const char* slash = std::strrchr(library.dli_fname, '/');
  return std::strstr(slash ? slash : library.dli_fname, "libnvidia-ml") != nullptr;
}

// Where a request for memory has its fields, whichever call it came by.
struct MemoryRequest {
  Handle client, parent;
  uint32_t flags;
  Handle& handle;
  uint32_t& attributes;
  uint64_t& size;
  uint32_t& status;
};

class Handler {
 public:
  explicit Handler(const DriverCall& call) : call_(call) {
    // ioctl is no cancellation point, but opening the count and waiting are.
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  }

  ~Handler() {
    pthread_setcancelstate(cancel_state_, nullptr);
    errno = errno_;
  }

  int Perform() {
    switch (static_cast<uint32_t>(call_.request)) {
      case kAllocateRequest: OnAllocate(static_cast<Allocate*>(call_.argument)); break;
      case kShortAllocateRequest: OnAllocate(static_cast<ShortAllocate*>(call_.argument)); break;
      case kHeapRequest: OnHeap(static_cast<Heap*>(call_.argument)); break;
      case kFreeRequest: OnFree(static_cast<Free*>(call_.argument)); break;
      default: OnControl(static_cast<Control*>(call_.argument));
    }
    return result_;
  }

 private:
  // True if the driver took the call, which also shows that the argument can be read.
  bool HandOn() {
    errno = errno_;
    result_ = call_.next(call_.fd, call_.request, call_.argument);
    errno_ = errno;
    return result_ == 0;
  }

  template <typename Call>
  void OnAllocate(Call* call) {
    if (!is_readable_(call)) return void(HandOn());
    auto* memory = static_cast<MemoryParameters*>(call->parameters);
    if (call->object_class == kVideoMemoryClass && is_readable_(memory)) {
      return Take({call->client, call->parent, memory->flags, call->handle, memory->attributes, memory->size, call->status});
    }
    if (!HandOn() || call->status != kOk) return;
    if (call->object_class == kSubdeviceClass) holdings::AddSubdevice(call->client, call->parent, call->handle);
    if (call->object_class != kCardClass) return;
    const auto* card = static_cast<CardParameters*>(call->parameters);
    holdings::AddCard(call->client, call->handle, is_readable_(card) ? card->instance : 0);
  }

  void OnHeap(Heap* call) {
    if (is_readable_(call) && call->function == kHeapAllocate) {
      return Take({call->client, call->parent, call->flags, call->handle, call->attributes, call->size, call->status});
    }
    const uint64_t last_serial = holdings::LastSerial();
    if (HandOn() && call->function == kHeapFree && call->status == kOk) {
      holdings::Remove(call->client, call->handle, last_serial);
    }
  }

  void OnFree(Free* call) {
    const uint64_t last_serial = holdings::LastSerial();
    if (HandOn() && call->status == kOk) holdings::Remove(call->client, call->handle, last_serial);
  }

  void Take(const MemoryRequest& request) {
    if (request.flags & kAddressSpaceOnly || PlaceOf(request.attributes) == kOnHost) return void(HandOn());
    const holdings::Parent parent = holdings::FindParent(request.client, request.parent);
    const uint64_t asked = request.size;
    int64_t claimed = (Bounded(asked) + kLargestUsualPage - 1) / kLargestUsualPage * kLargestUsualPage;
    if (!parent.limit || !parent.limit->Claim(claimed)) {
      request.status = kNoMemory;
      return;
    }

    const bool on_card = HandOn() && request.status == kOk && PlaceOf(request.attributes) == kOnCard;
    int64_t given = on_card ? Bounded(request.size) : 0;
    if (given > claimed) {
      if (parent.limit->Claim(given - claimed)) {
        claimed = given;
      } else if (GiveBack(request)) {
        given = 0;
        request.size = asked;
        request.status = kNoMemory;
      }
    }
    parent.limit->Settle(claimed, given);
    if (given > 0) holdings::AddMemory(parent, request.handle, given);
  }

  bool GiveBack(const MemoryRequest& request) {
    Free call{request.client, request.parent, request.handle, kOk};
    return call_.next(call_.fd, kFreeRequest, &call) == 0 && call.status == kOk;
  }

  void OnControl(Control* call) {
    if (!HandOn() || call->status != kOk || (call->command != kAskSizes && call->command != kAskSizesInline)) return;
    auto* words = static_cast<uint32_t*>(call->parameters);
    if (!is_readable_(words) || IsMonitor(call_.caller)) return;
    if (call->command == kAskSizes) {
      const auto* list = static_cast<SizeList*>(call->parameters);
      if (is_readable_(list)) CutSizes(*call, list->entries, list->count);
    } else if (call->parameters_size >= sizeof *words) {
      const uint32_t most = (call->parameters_size - sizeof *words) / sizeof(SizeEntry);
      CutSizes(*call, reinterpret_cast<SizeEntry*>(words + 1), *words < most ? *words : most);
    }
  }

  void CutSizes(const Control& call, SizeEntry* entries, uint32_t count) {
    for (uint32_t at = 0; at < count && is_readable_(entries + at); at++) {
      const uint32_t index = entries[at].index;
      const bool total = index == kRamSize || index == kTotalRamSize || index == kHeapSize || index == kUsableRamSize;
      if (!total && index != kHeapFreeSize) continue;
      CardLimit* limit = holdings::FindParent(call.client, call.object).limit;
      if (!limit) return;
      const int64_t kib = (total ? limit->LimitBytes() : limit->RoomBytes()) >> 10;
      if (entries[at].kib > kib) entries[at].kib = static_cast<uint32_t>(kib);
    }
  }

  const DriverCall& call_;
  PointerCheck is_readable_;
  int errno_ = errno;
  int result_ = 0;
  int cancel_state_;
};

}  // namespace

int PerformWithinLimit(const DriverCall& call) {
  const bool counted = call.argument && holdings::IsCounted();
  // Only a fixed limit changes what a job is told of the card.
  const bool handled = counted && (static_cast<uint32_t>(call.request) != kControlRequest || holdings::IsLimited());
  return handled ? Handler(call).Perform() : call.next(call.fd, call.request, call.argument);
}

}  // namespace vramkit::limit

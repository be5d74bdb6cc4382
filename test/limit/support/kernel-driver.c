// A stand-in for NVIDIA's kernel driver, loaded behind the library that is tested. It shares no declaration with it.
// It rounds sizes as the traces show, and answers a question for sizes by leaving what the caller has filled in.
#define _GNU_SOURCE
#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#define U32(base, at) (*(uint32_t*)((char*)(base) + (at)))
#define U64(base, at) (*(uint64_t*)((char*)(base) + (at)))
#define IS_BAD(pointer) ((uintptr_t)(pointer) < 65536)
#define CARD_BYTES (140ULL << 30)

// How many calls have come this far, on this thread.
__thread unsigned driver_calls;
// If set, these hear of video memory as it is taken and freed.
void (*driver_on_take)(uint32_t* handle, uint64_t bytes);
void (*driver_on_free)(uint32_t handle);

static uint32_t take(uint32_t* handle, uint32_t* attributes, uint32_t more_attributes, uint64_t* size) {
  const uint64_t pages[] = {2 << 20, 4 << 10, 64 << 10, (more_attributes >> 20 & 3) == 2 ? 512 << 20 : 2 << 20};
  const uint64_t page = pages[*attributes >> 23 & 3];
  if (*size > CARD_BYTES) return 0x51;
  *size = (*size + page - 1) / page * page;
  // Memory that may lie anywhere goes to the host.
  if ((*attributes >> 25 & 3) == 3) *attributes &= ~(2u << 25);
  if (driver_on_take) driver_on_take(handle, *size);
  return 0;
}

int ioctl(int fd, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void* call = va_arg(rest, void*);
  va_end(rest);
  if ((request >> 8 & 0xff) != 'F') return syscall(SYS_ioctl, fd, request, call);

  driver_calls++;
  if (IS_BAD(call)) return errno = EFAULT, -1;
  switch ((uint32_t)request) {
    case 0xc030462b:
    case 0xc020462b: {
      void* parameters = (void*)U64(call, 16);
      uint32_t* status = &U32(call, (uint32_t)request == 0xc030462b ? 40 : 28);
      if (U32(call, 12) != 0x40) *status = 0;
      else if (IS_BAD(parameters)) *status = 0x1e;
      else *status = take(&U32(call, 8), &U32(parameters, 24), U32(parameters, 28), &U64(parameters, 64));
      return 0;
    }
    case 0xc0b8464a:
      U32(call, 20) = U32(call, 8) == 2 ? take(&U32(call, 44), &U32(call, 56), 0, &U64(call, 88)) : 0;
      return 0;
    case 0xc0104629:
      U32(call, 12) = U32(call, 8) == 0xbad ? 0x57 : 0;
      if (driver_on_free) driver_on_free(U32(call, 8));
      return 0;
    case 0xc020462a:
      return U32(call, 28) = 0, 0;
    default:
      return errno = EINVAL, -1;
  }
}

// A job may run a program that brings an older glibc than the one that we were compiled against, from Nix or a chroot.
// That program cannot start if the preloaded library needs a newer symbol, so the library needs none after glibc 2.17.
#pragma once

#include <dlfcn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// glibc 2.34 moved these from libdl into libc under a new version, and from then on `-ldl` links nothing.
#if __GLIBC_MINOR__ >= 34
#pragma weak dlsym
#pragma weak dladdr
#if defined(__x86_64__)
__asm__(".symver dlsym,dlsym@GLIBC_2.2.5\n.symver dladdr,dladdr@GLIBC_2.2.5");
#elif defined(__aarch64__)
__asm__(".symver dlsym,dlsym@GLIBC_2.17\n.symver dladdr,dladdr@GLIBC_2.17");
#endif
#endif

namespace vramkit::limit {

// Whether dlsym and dladdr may be called. They are null in a program that has an older glibc and does not link libdl.
inline bool HasLibdl() {
#if __GLIBC_MINOR__ >= 34
  return dlsym && dladdr;
#else
  return true;
#endif
}

// glibc has had a symbol for fstat only since 2.33. On these two processors, the kernel's struct is the same as glibc's.
inline bool ReadStatus(int fd, struct stat& status) {
#if defined(__x86_64__) || defined(__aarch64__)
  return syscall(SYS_fstat, fd, &status) == 0;
#else
  return fstat(fd, &status) == 0;
#endif
}

}  // namespace vramkit::limit

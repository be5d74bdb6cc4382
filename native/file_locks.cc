#include "file_locks.h"

#ifdef _WIN32
#include "win32.h"
#else
#include <sys/file.h>

#include <cerrno>
#include <cstring>
#endif

namespace vramkit {

#ifdef _WIN32

namespace {

// The descriptor belongs to the host's C runtime, not to ours.
HANDLE HandleIn(const Napi::CallbackInfo& info) {
  static const auto convert = reinterpret_cast<HANDLE (*)(int)>(
      reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(nullptr), "uv_get_osfhandle")));
  if (!convert) throw Napi::Error::New(info.Env(), "this runtime does not export uv_get_osfhandle");
  return convert(info[0].As<Napi::Number>());
}

// Windows' locks keep readers out, so the locked byte lies far past the end of the file.
OVERLAPPED LockedByte() {
  OVERLAPPED position{};
  position.OffsetHigh = 1;
  return position;
}

}  // namespace

Napi::Value TryLock(const Napi::CallbackInfo& info) {
  const DWORD kind = info[1].As<Napi::Boolean>().Value() ? LOCKFILE_EXCLUSIVE_LOCK : 0;
  OVERLAPPED position = LockedByte();
  const bool taken = LockFileEx(HandleIn(info), kind | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &position);
  if (const DWORD code = GetLastError(); !taken && code != ERROR_LOCK_VIOLATION) {
    throw Napi::Error::New(info.Env(), "LockFileEx: Windows error " + std::to_string(code));
  }
  return Napi::Boolean::New(info.Env(), taken);
}

void Unlock(const Napi::CallbackInfo& info) {
  OVERLAPPED position = LockedByte();
  UnlockFileEx(HandleIn(info), 0, 1, 0, &position);
}

#else

Napi::Value TryLock(const Napi::CallbackInfo& info) {
  const int kind = info[1].As<Napi::Boolean>().Value() ? LOCK_EX : LOCK_SH;
  const bool taken = flock(info[0].As<Napi::Number>(), kind | LOCK_NB) == 0;
  if (!taken && errno != EWOULDBLOCK) throw Napi::Error::New(info.Env(), std::string("flock: ") + std::strerror(errno));
  return Napi::Boolean::New(info.Env(), taken);
}

void Unlock(const Napi::CallbackInfo& info) { flock(info[0].As<Napi::Number>(), LOCK_UN); }

#endif

}  // namespace vramkit

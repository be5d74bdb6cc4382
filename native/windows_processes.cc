#include "windows_processes.h"

#ifdef _WIN32
#include <tlhelp32.h>

#include <memory>

namespace vramkit {

namespace {

[[noreturn]] void Fail(Napi::Env env, const std::string& call) {
  throw Napi::Error::New(env, call + ": Windows error " + std::to_string(GetLastError()));
}

}  // namespace

Napi::Value ListParents(const Napi::CallbackInfo& info) {
  const HANDLE handle = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
  if (handle == INVALID_HANDLE_VALUE) Fail(info.Env(), "CreateToolhelp32Snapshot");
  const std::unique_ptr<void, decltype(&CloseHandle)> closer(handle, CloseHandle);

  auto pairs = Napi::Array::New(info.Env());
  PROCESSENTRY32W process{};
  process.dwSize = sizeof process;
  for (BOOL more = Process32FirstW(handle, &process); more; more = Process32NextW(handle, &process)) {
    auto pair = Napi::Array::New(info.Env(), 2);
    pair.Set(0u, static_cast<double>(process.th32ProcessID));
    pair.Set(1u, static_cast<double>(process.th32ParentProcessID));
    pairs.Set(pairs.Length(), pair);
  }
  return pairs;
}

// libuv has such a job too, but it lets grandchildren break away. The handle stays open until we end.
void EndChildrenWithUs(const Napi::CallbackInfo& info) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
  const HANDLE job = CreateJobObjectW(nullptr, nullptr);
  if (!job || !SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits) ||
      !AssignProcessToJobObject(job, GetCurrentProcess())) {
    Fail(info.Env(), "joining a job object");
  }
}

}  // namespace vramkit
#endif

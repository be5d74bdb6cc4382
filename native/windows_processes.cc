#include "windows_processes.h"

#ifdef _WIN32
#include "win32.h"
// This needs <windows.h> first.
#include <tlhelp32.h>

#include <memory>
#include <optional>
#include <vector>

namespace vramkit {

namespace {

using OwnedHandle = std::unique_ptr<void, decltype(&CloseHandle)>;

[[noreturn]] void Fail(Napi::Env env, const std::string& call) {
  throw Napi::Error::New(env, call + ": Windows error " + std::to_string(GetLastError()));
}

OwnedHandle Open(Napi::Value pid, DWORD rights) {
  return {OpenProcess(rights | PROCESS_QUERY_LIMITED_INFORMATION, FALSE, pid.As<Napi::Number>().Uint32Value()), CloseHandle};
}

// In microseconds since 1970, which a JavaScript number holds exactly. Windows counts tenths of them since 1601.
std::optional<int64_t> StartOf(const OwnedHandle& process) {
  constexpr int64_t kMicrosecondsBefore1970 = 11'644'473'600'000'000;
  FILETIME start, unused;
  if (!process || !GetProcessTimes(process.get(), &start, &unused, &unused, &unused)) return std::nullopt;
  const int64_t since_1970 = (int64_t{start.dwHighDateTime} << 32 | start.dwLowDateTime) / 10 - kMicrosecondsBefore1970;
  return since_1970 >= 0 ? std::optional(since_1970) : std::nullopt;
}

// listParents()
Napi::Value ListParents(const Napi::CallbackInfo& info) {
  const HANDLE handle = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
  if (handle == INVALID_HANDLE_VALUE) Fail(info.Env(), "CreateToolhelp32Snapshot");
  const OwnedHandle closer(handle, CloseHandle);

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

// describeProcess(pid)
Napi::Value DescribeProcess(const Napi::CallbackInfo& info) {
  const OwnedHandle process = Open(info[0], SYNCHRONIZE);
  const auto start = StartOf(process);
  if (!start) return info.Env().Null();
  auto description = Napi::Object::New(info.Env());
  description["startTicks"] = static_cast<double>(*start);
  // The exit code is set earlier, while the process may still hold its memory.
  description["zombie"] = WaitForSingleObject(process.get(), 0) == WAIT_OBJECT_0;
  return description;
}

HANDLE JobIn(const Napi::CallbackInfo& info) { return LongToHandle(info[0].As<Napi::Number>().Int32Value()); }

// No limit here lets a process break away from the job, as libuv's own job object does.
bool SetKillOnClose(HANDLE job, bool kill) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = kill ? JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE : 0;
  return SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
}

// createJob(endsWithUs). Nobody inherits the handle, so Windows closes it when this process ends.
Napi::Value CreateJob(const Napi::CallbackInfo& info) {
  OwnedHandle job(CreateJobObjectW(nullptr, nullptr), CloseHandle);
  if (!job || !SetKillOnClose(job.get(), info[0].As<Napi::Boolean>())) Fail(info.Env(), "creating a job object");
  return Napi::Number::New(info.Env(), HandleToLong(job.release()));
}

// addToJob(job, pid, startTicks). The open handle keeps the pid from being reused between the check and the addition.
Napi::Value AddToJob(const Napi::CallbackInfo& info) {
  const OwnedHandle process = Open(info[1], PROCESS_SET_QUOTA | PROCESS_TERMINATE);
  const bool is_same = StartOf(process) == info[2].As<Napi::Number>().Int64Value();
  return Napi::Boolean::New(info.Env(), is_same && AssignProcessToJobObject(JobIn(info), process.get()));
}

// listJob(job)
Napi::Value ListJob(const Napi::CallbackInfo& info) {
  std::vector<ULONG_PTR> buffer(64);
  const auto list = [&] { return reinterpret_cast<JOBOBJECT_BASIC_PROCESS_ID_LIST*>(buffer.data()); };
  for (;; buffer.resize(2 * buffer.size())) {
    const auto bytes = static_cast<DWORD>(buffer.size() * sizeof buffer[0]);
    if (QueryInformationJobObject(JobIn(info), JobObjectBasicProcessIdList, list(), bytes, nullptr)) break;
    if (GetLastError() != ERROR_MORE_DATA) Fail(info.Env(), "QueryInformationJobObject");
  }
  const ULONG_PTR* found = list()->ProcessIdList;
  auto pids = Napi::Array::New(info.Env());
  for (uint32_t i = 0; i < list()->NumberOfProcessIdsInList; i++) pids.Set(i, static_cast<double>(found[i]));
  return pids;
}

// terminateJob(job). The status is the one that libuv gives a process that it kills.
void TerminateJob(const Napi::CallbackInfo& info) { TerminateJobObject(JobIn(info), 1); }

// closeJob(job)
void CloseJob(const Napi::CallbackInfo& info) {
  SetKillOnClose(JobIn(info), false);
  CloseHandle(JobIn(info));
}

}  // namespace

Napi::Object WindowsProcessFunctions(Napi::Env env) {
  auto functions = Napi::Object::New(env);
  functions["listParents"] = Napi::Function::New<ListParents>(env);
  functions["describeProcess"] = Napi::Function::New<DescribeProcess>(env);
  functions["createJob"] = Napi::Function::New<CreateJob>(env);
  functions["addToJob"] = Napi::Function::New<AddToJob>(env);
  functions["listJob"] = Napi::Function::New<ListJob>(env);
  functions["terminateJob"] = Napi::Function::New<TerminateJob>(env);
  functions["closeJob"] = Napi::Function::New<CloseJob>(env);
  return functions;
}

}  // namespace vramkit
#endif

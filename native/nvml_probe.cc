// The addon's entry, and NVML as JavaScript sees it. lib/native.ts has the types.
#include <napi.h>

#include <cmath>
#include <cstring>

#include "counts.h"
#include "cuda_trial.h"
#include "driver.h"
#include "file_locks.h"
#include "orphans.h"
#include "simulator/interface.h"
#include "win32.h"
#include "windows_processes.h"

namespace vramkit {

namespace {

// [numbers, texts]; null if that fails. Plain Node-API: in a worker that is being ended any call may.
napi_value ToJavaScript(napi_env env, const Reading& reading) {
  const size_t bytes = reading.numbers.size() * sizeof(double);
  void* data;
  napi_value buffer, numbers, texts, pair;
  if (napi_create_arraybuffer(env, bytes, &data, &buffer) != napi_ok) return nullptr;
  std::memcpy(data, reading.numbers.data(), bytes);
  const bool made =
      napi_create_typedarray(env, napi_float64_array, reading.numbers.size(), buffer, 0, &numbers) == napi_ok &&
      napi_create_string_utf8(env, reading.texts.data(), reading.texts.size(), &texts) == napi_ok &&
      napi_create_array_with_length(env, 2, &pair) == napi_ok && napi_set_element(env, pair, 0, numbers) == napi_ok &&
      napi_set_element(env, pair, 1, texts) == napi_ok;
  return made ? pair : nullptr;
}

// Hands a reading to a JavaScript callback, if that callback's thread still exists by then.
class CallbackRequest : public Request, public std::enable_shared_from_this<CallbackRequest> {
 public:
  static std::shared_ptr<CallbackRequest> Create(Napi::Function callback) {
    const Napi::Env env = callback.Env();
    auto request = std::make_shared<CallbackRequest>();
    auto owner = std::make_unique<std::shared_ptr<CallbackRequest>>(request);
    napi_value name = nullptr;
    if (napi_create_string_utf8(env, "vramkit:nvml", NAPI_AUTO_LENGTH, &name) != napi_ok ||
        napi_create_threadsafe_function(env, callback, nullptr, name, 0, 1, owner.get(), Close, request.get(), Deliver,
                                        &request->channel_) != napi_ok) {
      return nullptr;
    }
    owner.release();
    // The caller's time-out keeps the process alive for as long as anyone cares; a stuck driver must not.
    napi_unref_threadsafe_function(env, request->channel_);
    return request;
  }

  int64_t SubmitTo(Driver& driver) {
    driver_ = &driver;
    return ticket_ = driver.Submit(shared_from_this());
  }

  void Answer(Reading reading) override {
    std::lock_guard lock(mutex_);
    if (!channel_) return;
    reading_ = std::move(reading);
    // Any other status means that the environment is closing, and has taken the channel back.
    if (napi_call_threadsafe_function(channel_, nullptr, napi_tsfn_nonblocking) == napi_ok) Release();
    channel_ = nullptr;
  }

  // Lets go of the callback, and so of this request.
  void Drop() override {
    std::lock_guard lock(mutex_);
    if (channel_) Release();
    channel_ = nullptr;
  }

 private:
  void Release() { napi_release_threadsafe_function(channel_, napi_tsfn_release); }

  static void Deliver(napi_env env, napi_value callback, void* context, void*) {
    if (!env) return;
    napi_value reading = ToJavaScript(env, *static_cast<CallbackRequest*>(context)->reading_), receiver;
    if (!reading || napi_get_undefined(env, &receiver) != napi_ok) return;
    napi_call_function(env, receiver, callback, 1, &reading, nullptr);
  }

  // Runs before Node frees the channel, whether after delivery or because the environment ends.
  static void Close(napi_env, void* data, void*) {
    const std::unique_ptr<std::shared_ptr<CallbackRequest>> owner(static_cast<std::shared_ptr<CallbackRequest>*>(data));
    CallbackRequest& request = **owner;
    {
      std::lock_guard lock(request.mutex_);
      request.channel_ = nullptr;
    }
    if (request.driver_) request.driver_->Withdraw(request.ticket_);
  }

  // Only JavaScript's thread touches these.
  Driver* driver_ = nullptr;
  int64_t ticket_ = 0;

  std::mutex mutex_;
  napi_threadsafe_function channel_ = nullptr;
  std::optional<Reading> reading_;
};

Driver& DriverIn(const Napi::CallbackInfo& info) { return Driver::At(info[0].As<Napi::Number>().Uint32Value()); }

Wanted WantedIn(const Napi::CallbackInfo& info) {
  const auto flag = [&](size_t index) { return info[index].As<Napi::Boolean>().Value(); };
  return {flag(1), flag(2), flag(3)};
}

// openDriver(candidates, machine, pdh, gdi): a number, as Node leaks an External when its thread ends.
Napi::Value OpenDriver(const Napi::CallbackInfo& info) {
  const auto paths = info[0].As<Napi::Array>();
  std::vector<std::string> candidates;
  for (uint32_t i = 0; i < paths.Length(); i++) candidates.push_back(paths.Get(i).As<Napi::String>());
  const CounterLibraries counters{info[2].As<Napi::String>(), info[3].As<Napi::String>()};
  return Napi::Number::New(info.Env(), Driver::NumberFor(candidates, info[1].As<Napi::String>(), counters));
}

// read(driver, processes, telemetry, waitForCounters, callback): a ticket
Napi::Value Read(const Napi::CallbackInfo& info) {
  const auto request = CallbackRequest::Create(info[4].As<Napi::Function>());
  if (!request) throw Napi::Error::New(info.Env(), "Node refused a channel to the driver's thread");
  request->wanted = WantedIn(info);
  return Napi::Number::New(info.Env(), static_cast<double>(request->SubmitTo(DriverIn(info))));
}

// withdraw(driver, ticket)
void Withdraw(const Napi::CallbackInfo& info) { DriverIn(info).Withdraw(info[1].As<Napi::Number>().Int64Value()); }

// readSync(driver, processes, telemetry, waitForCounters, timeoutMs)
Napi::Value ReadSync(const Napi::CallbackInfo& info) {
  const double timeout_ms = info[4].As<Napi::Number>();
  const auto reading = std::isinf(timeout_ms)
                           ? DriverIn(info).ReadHere(WantedIn(info))
                           : DriverIn(info).Await(WantedIn(info), std::chrono::milliseconds(static_cast<int64_t>(timeout_ms)));
  if (!reading) return info.Env().Null();
  const napi_value value = ToJavaScript(info.Env(), *reading);
  if (!value) throw Napi::Error::New(info.Env());
  return {info.Env(), value};
}

// allocateSimulated(library, machine, device, bytes)
Napi::Value AllocateSimulated(const Napi::CallbackInfo& info) {
  SharedLibrary library(info[0].As<Napi::String>());
  auto* allocate = library.Find<decltype(vramkitAllocate)>("vramkitAllocate");
  if (!allocate) throw Napi::Error::New(info.Env(), "the simulator did not load: " + library.error());
  library.Pin();
  const std::string machine = info[1].As<Napi::String>();
  const int device = info[2].As<Napi::Number>();
  return Napi::Number::New(info.Env(), allocate(machine.c_str(), device, info[3].As<Napi::Number>().Int64Value()));
}

// A worker thread's exit unloads its addons, while the driver's thread may still run our code. Linux has -z nodelete.
void StayLoaded() {
#ifdef _WIN32
  HMODULE self;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                     reinterpret_cast<LPCWSTR>(&StayLoaded), &self);
#endif
}

}  // namespace

Napi::Object Init(Napi::Env env, Napi::Object exports) {
  StayLoaded();
  exports["openDriver"] = Napi::Function::New<OpenDriver>(env);
  exports["read"] = Napi::Function::New<Read>(env);
  exports["withdraw"] = Napi::Function::New<Withdraw>(env);
  exports["readSync"] = Napi::Function::New<ReadSync>(env);
  exports["allocateSimulated"] = Napi::Function::New<AllocateSimulated>(env);
  exports["tryLock"] = Napi::Function::New<TryLock>(env);
  exports["unlock"] = Napi::Function::New<Unlock>(env);
#ifdef __linux__
  exports["setCountLimit"] = Napi::Function::New<SetCountLimit>(env);
  exports["setCountGuard"] = Napi::Function::New<SetCountGuard>(env);
  exports["readCount"] = Napi::Function::New<ReadCount>(env);
  exports["allocateWithCuda"] = Napi::Function::New<AllocateWithCuda>(env);
  exports["adoptOrphans"] = Napi::Function::New<AdoptOrphans>(env);
  exports["collect"] = Napi::Function::New<Collect>(env);
  exports["closeOnExec"] = Napi::Function::New<CloseOnExec>(env);
#endif
#ifdef _WIN32
  exports["windows"] = WindowsProcessFunctions(env);
#endif
  return exports;
}

}  // namespace vramkit

using vramkit::Init;
NODE_API_MODULE(vramkit, Init)

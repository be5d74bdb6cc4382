// The addon's entry, and NVML as JavaScript sees it. lib/native.ts has the types.
#include <napi.h>

#include "driver.h"
#include "file_locks.h"
#include "simulator/interface.h"
#include "windows_processes.h"

namespace vramkit {

namespace {

// Hands a reading to a JavaScript callback, if that callback's thread still exists by then.
class CallbackRequest : public Request {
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

  void Answer(std::string reading) override {
    std::lock_guard lock(mutex_);
    if (!channel_) return;
    reading_ = std::move(reading);
    // Any other status means that the environment is closing, and has taken the channel back.
    if (napi_call_threadsafe_function(channel_, nullptr, napi_tsfn_nonblocking) == napi_ok) {
      napi_release_threadsafe_function(channel_, napi_tsfn_release);
    }
  }

 private:
  // Plain Node-API: in a worker that is being ended any call may fail, and there is nobody to tell.
  static void Deliver(napi_env env, napi_value callback, void* context, void*) {
    if (!env) return;
    const std::string& reading = static_cast<CallbackRequest*>(context)->reading_;
    napi_value text, receiver;
    if (napi_create_string_utf8(env, reading.data(), reading.size(), &text) != napi_ok) return;
    if (napi_get_undefined(env, &receiver) == napi_ok) napi_call_function(env, receiver, callback, 1, &text, nullptr);
  }

  // Runs before Node frees the channel, whether after delivery or because the environment ends.
  static void Close(napi_env, void* data, void*) {
    const std::unique_ptr<std::shared_ptr<CallbackRequest>> owner(static_cast<std::shared_ptr<CallbackRequest>*>(data));
    std::lock_guard lock((*owner)->mutex_);
    (*owner)->channel_ = nullptr;
  }

  std::mutex mutex_;
  napi_threadsafe_function channel_ = nullptr;
  std::string reading_;
};

Driver& DriverIn(const Napi::CallbackInfo& info) { return *info[0].As<Napi::External<Driver>>().Data(); }

Wanted WantedIn(const Napi::CallbackInfo& info) {
  return {info[1].As<Napi::Boolean>().Value(), info[2].As<Napi::Boolean>().Value()};
}

// openDriver(candidates, machine)
Napi::Value OpenDriver(const Napi::CallbackInfo& info) {
  const auto paths = info[0].As<Napi::Array>();
  std::vector<std::string> candidates;
  for (uint32_t i = 0; i < paths.Length(); i++) candidates.push_back(paths.Get(i).As<Napi::String>());
  return Napi::External<Driver>::New(info.Env(), &Driver::For(candidates, info[1].As<Napi::String>()));
}

// read(driver, processes, telemetry, callback)
void Read(const Napi::CallbackInfo& info) {
  const auto request = CallbackRequest::Create(info[3].As<Napi::Function>());
  if (!request) throw Napi::Error::New(info.Env(), "Node refused a channel to the driver's thread");
  request->wanted = WantedIn(info);
  DriverIn(info).Submit(request);
}

// readSync(driver, processes, telemetry, timeoutMs)
Napi::Value ReadSync(const Napi::CallbackInfo& info) {
  const std::chrono::milliseconds timeout(info[3].As<Napi::Number>().Int64Value());
  const auto reading = DriverIn(info).Await(WantedIn(info), timeout);
  return reading ? Napi::String::New(info.Env(), *reading) : info.Env().Null();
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
  exports["readSync"] = Napi::Function::New<ReadSync>(env);
  exports["allocateSimulated"] = Napi::Function::New<AllocateSimulated>(env);
  exports["tryLock"] = Napi::Function::New<TryLock>(env);
  exports["unlock"] = Napi::Function::New<Unlock>(env);
#ifdef _WIN32
  exports["listParents"] = Napi::Function::New<ListParents>(env);
  exports["endChildrenWithUs"] = Napi::Function::New<EndChildrenWithUs>(env);
#endif
  return exports;
}

}  // namespace vramkit

using vramkit::Init;
NODE_API_MODULE(vramkit, Init)

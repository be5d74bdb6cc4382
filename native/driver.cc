#include "driver.h"

#include <algorithm>
#include <map>
#include <thread>

#include "simulator/interface.h"

namespace vramkit {

namespace {

// Holding NVML keeps a laptop's GPU awake; starting it for every reading is slow.
constexpr std::chrono::seconds kIdleTime{5};

struct BlockingRequest : Request {
  void Answer(Reading answer) override {
    {
      std::lock_guard lock(mutex);
      reading = std::move(answer);
    }
    answered.notify_one();
  }

  std::mutex mutex;
  std::condition_variable answered;
  std::optional<Reading> reading;
};

}  // namespace

Driver& Driver::For(const std::vector<std::string>& candidates, const std::string& machine) {
  // On the heap for good: no destructor may run at exit while a thread is inside the driver.
  static auto& mutex = *new std::mutex;
  static auto& drivers = *new std::map<std::pair<std::vector<std::string>, std::string>, Driver*>;
  std::lock_guard lock(mutex);
  Driver*& driver = drivers[{candidates, machine}];
  if (!driver) driver = new Driver(candidates, machine);
  return *driver;
}

Driver::Driver(std::vector<std::string> candidates, std::string machine)
    : candidates_(std::move(candidates)), machine_(std::move(machine)) {}

void Driver::Submit(const std::shared_ptr<Request>& request) {
  {
    std::lock_guard lock(mutex_);
    // Behind a stuck call, requests that were given up would pile up.
    const auto dropped = [](const std::weak_ptr<Request>& queued) { return queued.expired(); };
    requests_.erase(std::remove_if(requests_.begin(), requests_.end(), dropped), requests_.end());
    requests_.push_back(request);
    if (!serving_) std::thread(&Driver::Serve, this).detach();
    serving_ = true;
  }
  submitted_.notify_one();
}

std::optional<Reading> Driver::Await(Wanted wanted, std::chrono::milliseconds timeout) {
  const auto request = std::make_shared<BlockingRequest>();
  request->wanted = wanted;
  Submit(request);
  std::unique_lock lock(request->mutex);
  request->answered.wait_for(lock, timeout, [&] { return request->reading.has_value(); });
  return std::move(request->reading);
}

void Driver::Serve() {
  for (;;) {
    if (const auto request = NextRequest()) {
      request->Answer(Read(request->wanted));
      continue;
    }
    session_.reset();
    std::lock_guard lock(mutex_);
    serving_ = !requests_.empty();
    if (!serving_) return;
  }
}

// Null once the thread has been idle for kIdleTime.
std::shared_ptr<Request> Driver::NextRequest() {
  std::unique_lock lock(mutex_);
  while (submitted_.wait_for(lock, kIdleTime, [&] { return !requests_.empty(); })) {
    auto request = requests_.front().lock();
    requests_.pop_front();
    if (request) return request;
  }
  return nullptr;
}

Reading Driver::Read(Wanted wanted) {
  const bool was_started = session_ != nullptr;
  Reading out;
  for (const auto& path : candidates_) {
    if (!session_) TryToStart(path, out);
  }
  out.EndList();
  if (!out.Flag(session_ != nullptr)) return out;
  out.Text(library_file_);
  out.Flag(simulated_);
  if (session_->Write(wanted, out)) return out;
  // Every card failed. A new start finds them again, or tells what became of the driver.
  session_.reset();
  if (was_started) return Read(wanted);
  return out;
}

// Sets session_, or writes why this candidate is no use.
void Driver::TryToStart(const std::string& path, Reading& out) {
  const auto fail = [&](std::string_view load_error, std::string_view stub, nvml::Status status) {
    out.Item();
    out.Text(path);
    out.Text(load_error);
    out.Text(stub);
    out.Number(static_cast<unsigned>(status));
  };

  auto library = std::make_unique<SharedLibrary>(path);
  if (!library->loaded()) return fail(library->error(), "", nvml::kSuccess);

  // The CUDA toolkit's stub prints a banner on standard output when it is started.
  library_file_ = library->FileOf("nvmlInit_v2");
  if (library_file_.find("/stubs/") != std::string::npos) return fail("", library_file_, nvml::kSuccess);

  auto* select = library->Find<decltype(vramkitSelectMachine)>("vramkitSelectMachine");
  simulated_ = select != nullptr;
  if (select) select(machine_.c_str());

  auto session = std::make_unique<Session>(std::move(library));
  const nvml::Status status = session->Start();
  if (status != nvml::kSuccess) return fail("", "", status);
  session_ = std::move(session);
}

}  // namespace vramkit

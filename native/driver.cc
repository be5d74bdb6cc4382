#include "driver.h"

#include <thread>
#include <utility>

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

// On the heap for good: no destructor may run at exit while a thread is inside the driver.
auto& drivers_mutex = *new std::mutex;
auto& drivers = *new std::vector<Driver*>;

}  // namespace

unsigned Driver::NumberFor(const std::vector<std::string>& candidates, const std::string& machine,
                           const CounterLibraries& counter_libraries) {
  std::lock_guard lock(drivers_mutex);
  unsigned number = 0;
  for (const Driver* driver : drivers) {
    const bool same_files = driver->candidates_ == candidates && driver->counter_libraries_ == counter_libraries;
    if (same_files && driver->machine_ == machine) return number;
    number++;
  }
  drivers.push_back(new Driver(candidates, machine, counter_libraries));
  return number;
}

Driver& Driver::At(unsigned number) {
  std::lock_guard lock(drivers_mutex);
  return *drivers.at(number);
}

Driver::Driver(std::vector<std::string> candidates, std::string machine, const CounterLibraries& counter_libraries)
    : candidates_(std::move(candidates)), machine_(std::move(machine)), counter_libraries_(counter_libraries) {}

void Driver::EnsureServing() {
  if (!serving_) std::thread(&Driver::Serve, this).detach();
  serving_ = true;
}

int64_t Driver::Submit(std::shared_ptr<Request> request) {
  std::unique_lock lock(mutex_);
  EnsureServing();
  const int64_t ticket = ++last_ticket_;
  requests_.emplace(ticket, std::move(request));
  lock.unlock();
  submitted_.notify_one();
  return ticket;
}

void Driver::Withdraw(int64_t ticket) {
  std::unique_lock lock(mutex_);
  const auto queued = requests_.extract(ticket);
  lock.unlock();
  if (queued) queued.mapped()->Drop();
}

std::optional<Reading> Driver::Await(Wanted wanted, std::chrono::milliseconds timeout) {
  const auto request = std::make_shared<BlockingRequest>();
  request->wanted = wanted;
  const int64_t ticket = Submit(request);
  std::unique_lock lock(request->mutex);
  if (!request->answered.wait_for(lock, timeout, [&] { return request->reading.has_value(); })) Withdraw(ticket);
  return std::move(request->reading);
}

Reading Driver::ReadHere(Wanted wanted) {
  Reading reading = ReadInTurn(wanted);
  // The driver's thread is still what lets go of NVML.
  std::lock_guard lock(mutex_);
  read_here_ = true;
  EnsureServing();
  return reading;
}

void Driver::Serve() {
  for (;;) {
    if (const auto request = NextRequest()) {
      request->Answer(ReadInTurn(request->wanted));
      continue;
    }
    {
      std::lock_guard turn(session_mutex_);
      SelectMachine();
      session_.reset();
    }
    std::lock_guard lock(mutex_);
    serving_ = !requests_.empty() || read_here_;
    if (!serving_) return;
  }
}

// Null once nobody has read for kIdleTime, or up to twice that after ReadHere.
std::shared_ptr<Request> Driver::NextRequest() {
  std::unique_lock lock(mutex_);
  while (!submitted_.wait_for(lock, kIdleTime, [&] { return !requests_.empty(); })) {
    if (!std::exchange(read_here_, false)) return nullptr;
  }
  return std::move(requests_.extract(requests_.begin()).mapped());
}

// The simulator keeps its choice of machine for each thread.
void Driver::SelectMachine() {
  if (session_ && select_machine_) select_machine_(machine_.c_str());
}

Reading Driver::ReadInTurn(Wanted wanted) {
  std::lock_guard turn(session_mutex_);
  SelectMachine();
  return Read(wanted);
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
  out.Flag(select_machine_ != nullptr);
  // The counters come before the cards' totals, for the reason that Session::WriteUsage gives.
  if (wanted.processes) counters_.Write(wanted.wait_for_counters, out);
  else out.Flag(false);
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

  select_machine_ = library->Find<decltype(vramkitSelectMachine)>("vramkitSelectMachine");
  if (select_machine_) select_machine_(machine_.c_str());

  auto session = std::make_unique<Session>(std::move(library));
  const nvml::Status status = session->Start();
  if (status != nvml::kSuccess) return fail("", "", status);
  session_ = std::move(session);
  counters_.ForgetAdapters();
}

}  // namespace vramkit

// One NVML library, and the thread that talks to it for all who may not block.
//
// A driver call can block for ever, so the thread is never joined and a Driver is never destroyed. Callers on any
// thread share it, and may stop waiting at any time.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "session.h"
#include "usage_counters.h"

namespace vramkit {

struct Request {
  virtual ~Request() = default;
  // Called on the driver's thread.
  virtual void Answer(Reading reading) = 0;
  // Called in place of Answer() when the request is withdrawn.
  virtual void Drop() {}
  Wanted wanted{};
};

class Driver {
 public:
  // The driver that uses the first of `candidates` that starts. `machine` is the simulator's file, or empty.
  static unsigned NumberFor(const std::vector<std::string>& candidates, const std::string& machine,
                            const CounterLibraries& counter_libraries);
  static Driver& At(unsigned number);

  // Queues a request, and returns its ticket.
  int64_t Submit(std::shared_ptr<Request> request);

  // Takes a request back unless its turn has come. Behind a stuck call, those that were given up would pile up.
  void Withdraw(int64_t ticket);

  // Blocks for a reading; nothing if the time runs out first.
  std::optional<Reading> Await(Wanted wanted, std::chrono::milliseconds timeout);

  // Reads on the calling thread, which saves the hop to the driver's and cannot be given up.
  Reading ReadHere(Wanted wanted);

 private:
  Driver(std::vector<std::string> candidates, std::string machine, const CounterLibraries& counter_libraries);

  void EnsureServing();
  void Serve();
  std::shared_ptr<Request> NextRequest();
  Reading ReadInTurn(Wanted wanted);
  Reading Read(Wanted wanted);
  void SelectMachine();
  void TryToStart(const std::string& path, Reading& out);

  const std::vector<std::string> candidates_;
  const std::string machine_;
  const CounterLibraries counter_libraries_;

  std::mutex mutex_;
  std::condition_variable submitted_;
  std::map<int64_t, std::shared_ptr<Request>> requests_;  // by ticket, and so in order
  int64_t last_ticket_ = 0;
  bool serving_ = false;
  bool read_here_ = false;  // since the driver's thread last looked

  // Held across the driver's calls. It guards what follows.
  std::mutex session_mutex_;
  std::unique_ptr<Session> session_;
  UsageCounters counters_{counter_libraries_};
  std::string library_file_;
  void (*select_machine_)(const char*) = nullptr;  // only the simulator has it
};

}  // namespace vramkit

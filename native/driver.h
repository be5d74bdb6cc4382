// The one thread that talks to an NVML library.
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
  static unsigned NumberFor(const std::vector<std::string>& candidates, const std::string& machine);
  static Driver& At(unsigned number);

  // Queues a request, and returns its ticket.
  int64_t Submit(std::shared_ptr<Request> request);

  // Takes a request back unless its turn has come. Behind a stuck call, those that were given up would pile up.
  void Withdraw(int64_t ticket);

  // Blocks for a reading; nothing if the time runs out first.
  std::optional<Reading> Await(Wanted wanted, std::chrono::milliseconds timeout);

 private:
  Driver(std::vector<std::string> candidates, std::string machine);

  void Serve();
  std::shared_ptr<Request> NextRequest();
  Reading Read(Wanted wanted);
  void TryToStart(const std::string& path, Reading& out);

  const std::vector<std::string> candidates_;
  const std::string machine_;

  std::mutex mutex_;
  std::condition_variable submitted_;
  std::map<int64_t, std::shared_ptr<Request>> requests_;  // by ticket, and so in order
  int64_t last_ticket_ = 0;
  bool serving_ = false;

  // Only the driver's thread touches these.
  std::unique_ptr<Session> session_;
  std::string library_file_;
  bool simulated_ = false;
};

}  // namespace vramkit

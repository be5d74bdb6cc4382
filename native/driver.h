// The one thread that talks to an NVML library.
//
// A driver call can block for ever, so the thread is never joined and a Driver is never destroyed. Callers on any
// thread share it, and may stop waiting at any time.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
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
  Wanted wanted{};
};

class Driver {
 public:
  // The driver that uses the first of `candidates` that starts. `machine` is the simulator's file, or empty.
  static Driver& For(const std::vector<std::string>& candidates, const std::string& machine);

  // A request that its owner drops before its turn is skipped.
  void Submit(const std::shared_ptr<Request>& request);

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
  std::deque<std::weak_ptr<Request>> requests_;
  bool serving_ = false;

  // Only the driver's thread touches these.
  std::unique_ptr<Session> session_;
  std::string library_file_;
  bool simulated_ = false;
};

}  // namespace vramkit

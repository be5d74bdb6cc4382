// A started NVML, and what it has told us that cannot change.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nvml_api.h"
#include "process_lists.h"
#include "reading.h"

namespace vramkit {

struct Wanted {
  bool processes;
  bool telemetry;
  bool wait_for_counters;
};

class Session {
 public:
  explicit Session(std::unique_ptr<SharedLibrary> library);
  // Shuts NVML down if Start() started it.
  ~Session();

  nvml::Status Start();

  // Writes the members of a reading. False when every card failed: only a new session can find them again.
  bool Write(Wanted wanted, Reading& out);

 private:
  struct Card {
    nvml::Device handle = nullptr;
    std::string uuid, name, bus_id, compute_capability;
    bool mig = false;
    bool may_have_mig = true;
    std::optional<unsigned> compute_mode;
    std::optional<bool> needs_reset;
    std::chrono::steady_clock::time_point modes_due{};
  };

  nvml::Status Identify(unsigned index, Card& card);
  void RefreshModes(Card& card);
  std::optional<bool> NeedsReset(nvml::Device device);
  bool WriteCard(unsigned index, Wanted wanted, Reading& out);
  void WriteSlices(nvml::Device parent, Wanted wanted, Reading& out);
  nvml::Status WriteUsage(nvml::Device device, Wanted wanted, Reading& out);
  nvml::Status WriteMemory(nvml::Device device, Reading& out);
  void WriteTelemetry(nvml::Device device, Reading& out);

  std::unique_ptr<SharedLibrary> library_;
  NvmlApi api_{*library_};
  ProcessLists processes_{api_};
  bool started_ = false;
  std::string driver_version_;
  std::optional<unsigned> cuda_version_;
  std::vector<Card> cards_;
};

}  // namespace vramkit

// A started NVML, and what it has told us that cannot change.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "json_writer.h"
#include "nvml_api.h"
#include "process_lists.h"

namespace vramkit {

struct Wanted {
  bool processes;
  bool telemetry;
};

class Session {
 public:
  explicit Session(std::unique_ptr<SharedLibrary> library);
  // Shuts NVML down if Start() started it.
  ~Session();

  nvml::Status Start();

  // Writes the members of a reading. False when every card failed: only a new session can find them again.
  bool Write(Wanted wanted, JsonWriter& json);

 private:
  struct Card {
    nvml::Device handle = nullptr;
    std::string uuid, name, bus_id, compute_capability;
    bool mig = false;
    std::chrono::steady_clock::time_point mig_due{};
  };

  nvml::Status Identify(unsigned index, Card& card);
  bool MigIsOn(Card& card);
  nvml::Status WriteCard(unsigned index, Wanted wanted, JsonWriter& json);
  void WriteSlices(nvml::Device parent, Wanted wanted, JsonWriter& json);
  nvml::Status WriteUsage(nvml::Device device, Wanted wanted, JsonWriter& json);
  nvml::Status WriteMemory(nvml::Device device, JsonWriter& json);
  void WriteTelemetry(nvml::Device device, JsonWriter& json);

  std::unique_ptr<SharedLibrary> library_;
  NvmlApi api_{*library_};
  ProcessLists processes_{api_};
  bool started_ = false;
  std::string driver_version_;
  std::optional<unsigned> cuda_version_;
  std::vector<Card> cards_;
};

}  // namespace vramkit

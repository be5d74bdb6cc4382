// The processes on a device, and their names.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "nvml_api.h"
#include "reading.h"

namespace vramkit {

class ProcessLists {
 public:
  explicit ProcessLists(const NvmlApi& api) : api_(api) {}

  // Writes the compute, graphics and MPS lists as one, in which a pid can repeat; or that the driver gives none.
  void Write(nvml::Device device, Reading& out);

  // Ends a reading. A pid that it did not list may be another program's by the next one.
  void ForgetUnlisted();

 private:
  template <typename Process>
  using ListCall = EntryPoint<nvml::Status(nvml::Device, unsigned*, Process*)>;

  struct Name {
    std::string text;
    bool listed;
  };

  nvml::Status Collect(nvml::Device device, const ListCall<nvml::ProcessV2>& v2, const ListCall<nvml::ProcessV1>& v1,
                       const ListCall<nvml::ProcessV2>& v3);
  template <typename Process>
  nvml::Status Collect(nvml::Device device, const ListCall<Process>& list, std::vector<Process>& buffer);
  const std::string& NameOf(unsigned pid);

  const NvmlApi& api_;
  std::vector<nvml::ProcessV1> found_;
  std::vector<nvml::ProcessV1> buffer_v1_;
  std::vector<nvml::ProcessV2> buffer_v2_;
  std::unordered_map<unsigned, Name> names_;
};

}  // namespace vramkit

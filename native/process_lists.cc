#include "process_lists.h"

#include <algorithm>

namespace vramkit {

namespace {

constexpr unsigned kUsualProcesses = 128;
constexpr unsigned kMostProcesses = 1 << 16;
constexpr int kMostAttempts = 5;
// Some drivers fill larger entries than their header declares, so the buffer is this many times what we announce.
constexpr unsigned kOversize = 2;

}  // namespace

void ProcessLists::Write(nvml::Device device, Reading& out) {
  found_.clear();
  const bool compute = Collect(device, api_.nvmlDeviceGetComputeRunningProcesses_v2,
                               api_.nvmlDeviceGetComputeRunningProcesses,
                               api_.nvmlDeviceGetComputeRunningProcesses_v3) == nvml::kSuccess;
  Collect(device, api_.nvmlDeviceGetGraphicsRunningProcesses_v2, api_.nvmlDeviceGetGraphicsRunningProcesses,
          api_.nvmlDeviceGetGraphicsRunningProcesses_v3);
  Collect(device, api_.nvmlDeviceGetMPSComputeRunningProcesses_v2, api_.nvmlDeviceGetMPSComputeRunningProcesses,
          api_.nvmlDeviceGetMPSComputeRunningProcesses_v3);
  if (!out.Flag(compute || !found_.empty())) return;
  for (const auto& process : found_) {
    out.Item();
    out.Number(process.pid);
    out.Text(NameOf(process.pid));
    out.Number(process.used);
  }
  out.EndList();
}

// _v3 comes last: its entries changed size in early 535 drivers, and there _v2 works.
nvml::Status ProcessLists::Collect(nvml::Device device, const ListCall<nvml::ProcessV2>& v2,
                                   const ListCall<nvml::ProcessV1>& v1, const ListCall<nvml::ProcessV2>& v3) {
  nvml::Status status = Collect(device, v2, buffer_v2_);
  if (status == nvml::kFunctionNotFound) status = Collect(device, v1, buffer_v1_);
  if (status == nvml::kFunctionNotFound || status == nvml::kNotSupported) status = Collect(device, v3, buffer_v2_);
  return status;
}

template <typename Process>
nvml::Status ProcessLists::Collect(nvml::Device device, const ListCall<Process>& list, std::vector<Process>& buffer) {
  unsigned room = std::max<unsigned>(kUsualProcesses, static_cast<unsigned>(buffer.size()) / kOversize);
  for (int attempt = 0; attempt < kMostAttempts; attempt++) {
    buffer.resize(room * kOversize);
    unsigned count = room;
    const nvml::Status status = list(device, &count, buffer.data());
    if (status == nvml::kSuccess) {
      for (unsigned i = 0; i < std::min(count, room); i++) found_.push_back({buffer[i].pid, buffer[i].used});
    }
    if (status != nvml::kInsufficientSize) return status;
    // The list can grow again before the next call.
    room = std::min(std::max(count, room), kMostProcesses / 2) * 2;
  }
  return nvml::kInsufficientSize;
}

const std::string& ProcessLists::NameOf(unsigned pid) {
  auto [entry, is_new] = names_.try_emplace(pid);
  if (is_new) {
    char text[1024] = {};
    if (api_.nvmlSystemGetProcessName(pid, text, sizeof text - 1) == nvml::kSuccess) entry->second.text = text;
  }
  entry->second.listed = true;
  return entry->second.text;
}

void ProcessLists::ForgetUnlisted() {
  for (auto entry = names_.begin(); entry != names_.end();) {
    const bool listed = entry->second.listed;
    entry->second.listed = false;
    entry = listed ? std::next(entry) : names_.erase(entry);
  }
}

}  // namespace vramkit

// NVML's interface over a simulated machine.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <thread>

#include "../nvml_abi.h"
#include "call_times.h"
#include "interface.h"
#include "selection.h"

extern "C" {
#define X(symbol, ...) SIMULATOR_EXPORT nvml::Status symbol(__VA_ARGS__);
NVML_FUNCTIONS(X)
#undef X
}

using namespace nvml;
using namespace std::chrono_literals;
namespace sim = vramkit::simulator;

namespace {

constexpr unsigned kMostSlices = 7;
constexpr unsigned kForeignPids = 5'000'000;  // above any real pid

sim::Machine& Machine() { return *sim::Selected().machine; }
sim::Faults& Faults() { return Machine().layout().faults; }
sim::Counters& Counters() { return Machine().layout().counters; }
sim::Device& DeviceAt(int index) { return Machine().layout().devices[index]; }
Device HandleOf(int index) { return reinterpret_cast<Device>(static_cast<intptr_t>(index) + 1); }

enum class Age { kAlwaysThere, kRecent };

// Every call passes through here: it is counted, and meets the faults.
template <typename Body>
Status Call(Body body, Age age = Age::kAlwaysThere) {
  if (!sim::Selected().machine) return kUninitialized;
  if (age == Age::kRecent && Faults().old_symbols) return kFunctionNotFound;
  Counters().calls++;
  if (const int64_t delay = Faults().delay_ms) std::this_thread::sleep_for(delay * 1ms);
  while (Faults().stuck) std::this_thread::sleep_for(10ms);
  const auto failure = static_cast<Status>(Faults().driver_status.load());
  return failure == kSuccess ? body() : failure;
}

template <typename Body>
Status DeviceCall(Device handle, Body body, Age age = Age::kAlwaysThere) {
  return Call(
      [&] {
        const intptr_t index = reinterpret_cast<intptr_t>(handle) - 1;
        if (index < 0 || index >= Machine().DeviceCount()) return kInvalidArgument;
        return DeviceAt(static_cast<int>(index)).lost ? kGpuIsLost : body(static_cast<int>(index));
      },
      age);
}

template <typename Value>
Status Give(Value* out, Value value) {
  *out = value;
  return kSuccess;
}

Status GiveText(char* out, unsigned size, const char* text, size_t longest = kTextSize - 1) {
  std::snprintf(out, size, "%.*s", static_cast<int>(longest), text);
  return kSuccess;
}

int CountWithParent(int parent) {
  int count = 0;
  for (int index = 0; index < Machine().DeviceCount(); index++) count += DeviceAt(index).parent == parent;
  return count;
}

Status GiveMemory(int index, MemoryV2* memory) {
  sim::Selected().NoticeChanges();
  const sim::Device& device = DeviceAt(index);
  sim::TakeRealTime(device, sim::kMemoryCallTime);
  if (device.unified) return kNotSupported;
  memory->total = device.total_bytes;
  memory->reserved = device.reserved_bytes;
  memory->used = std::min<unsigned long long>(Machine().UsedBytes(index), memory->total - memory->reserved);
  memory->free = memory->total - memory->reserved - memory->used;
  return kSuccess;
}

Status GivePci(int index, PciInfo* pci) {
  Counters().identity_calls++;
  *pci = {};
  pci->bus = index + 1;
  std::snprintf(pci->bus_id, sizeof pci->bus_id, "00000000:%02X:00.0", pci->bus);
  return kSuccess;
}

template <typename Process>
Status ListProcesses(Device handle, unsigned* count, Process* list, Age age) {
  const auto body = [&](int index) {
    sim::Selected().NoticeChanges();
    unsigned found = 0;
    for (int number = 0, blocks = Faults().hide_processes ? 0 : Machine().BlockCount(); number < blocks; number++) {
      const sim::Block& block = Machine().layout().blocks[number];
      const unsigned long long bytes = block.bytes;
      if (bytes == 0 || !Machine().IsOn(block, index) || !Machine().IsListed(block) || ++found > *count) continue;
      const bool foreign = Faults().host_pids || block.pid_namespace != sim::Selected().pid_namespace;
      Process& process = list[found - 1] = {};
      process.pid = foreign ? kForeignPids + number : block.pid.load();
      process.used = Faults().unknown_sizes ? kUnknownSize : bytes;
    }
    const bool fits = found <= *count;
    // nvidia-ml-py first asks how long the list is, and its measured time covers both calls.
    if (fits) sim::TakeRealTime(DeviceAt(index), sim::kListCallTime + found * sim::kListedProcessTime);
    *count = found;
    return fits ? kSuccess : kInsufficientSize;
  };
  return DeviceCall(handle, body, age);
}

Status ListNobody(Device handle, unsigned* count, Age age) {
  const auto body = [&](int index) {
    sim::TakeRealTime(DeviceAt(index), sim::kListCallTime);
    return Give(count, 0u);
  };
  return DeviceCall(handle, body, age);
}

}  // namespace

Status nvmlInit_v2() {
  if (!sim::Selected().Open()) return kDriverNotLoaded;
  Counters().starts++;
  const Status status = Call([] { return kSuccess; });
  if (status != kSuccess) sim::Selected().machine.reset();
  return status;
}

Status nvmlShutdown() {
  if (!sim::Selected().machine) return kUninitialized;
  Counters().shutdowns++;
  sim::Selected().machine.reset();
  return kSuccess;
}

Status nvmlSystemGetDriverVersion(char* text, unsigned size) {
  return Call([&] { return GiveText(text, size, "580.00"); });
}

Status nvmlSystemGetCudaDriverVersion(int* version) {
  return Call([&] { return Give(version, 13000); });
}

Status nvmlSystemGetCudaDriverVersion_v2(int* version) {
  return Call([&] { return Give(version, 13000); }, Age::kRecent);
}

Status nvmlSystemGetProcessName(unsigned pid, char* text, unsigned size) {
  return Call([&] {
    Counters().process_name_calls++;
    const std::string name = sim::ProcessName(pid);
    return name.empty() ? kNotFound : GiveText(text, size, name.c_str(), name.size());
  });
}

Status nvmlDeviceGetCount_v2(unsigned* count) {
  return Call([&] { return Give<unsigned>(count, CountWithParent(-1)); });
}

Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* handle) {
  return DeviceCall(HandleOf(index), [&](int) { return Give(handle, HandleOf(index)); });
}

Status nvmlDeviceGetName(Device handle, char* text, unsigned size) {
  return DeviceCall(handle, [&](int index) {
    Counters().identity_calls++;
    return GiveText(text, size, DeviceAt(index).name);
  });
}

Status nvmlDeviceGetUUID(Device handle, char* text, unsigned size) {
  return DeviceCall(handle, [&](int index) {
    Counters().identity_calls++;
    return GiveText(text, size, DeviceAt(index).uuid, sizeof sim::Device::uuid - 1);
  });
}

Status nvmlDeviceGetPciInfo_v2(Device handle, PciInfo* pci) {
  return DeviceCall(handle, [&](int index) { return GivePci(index, pci); });
}

Status nvmlDeviceGetPciInfo_v3(Device handle, PciInfo* pci) {
  return DeviceCall(handle, [&](int index) { return GivePci(index, pci); }, Age::kRecent);
}

Status nvmlDeviceGetCudaComputeCapability(Device handle, int* major, int* minor) {
  return DeviceCall(handle, [&](int) {
    *major = 8;
    return Give(minor, 9);
  });
}

Status nvmlDeviceGetMemoryInfo(Device handle, Memory* memory) {
  return DeviceCall(handle, [&](int index) {
    MemoryV2 v2{};
    const Status status = GiveMemory(index, &v2);
    return status == kSuccess ? Give(memory, {v2.total, v2.free, v2.used + v2.reserved}) : status;
  });
}

Status nvmlDeviceGetMemoryInfo_v2(Device handle, MemoryV2* memory) {
  const auto body = [&](int index) {
    return memory->version == kMemoryV2Version ? GiveMemory(index, memory) : kArgumentVersionMismatch;
  };
  return DeviceCall(handle, body, Age::kRecent);
}

Status nvmlDeviceGetComputeRunningProcesses(Device handle, unsigned* count, ProcessV1* list) {
  return ListProcesses(handle, count, list, Age::kAlwaysThere);
}

Status nvmlDeviceGetComputeRunningProcesses_v2(Device handle, unsigned* count, ProcessV2* list) {
  return ListProcesses(handle, count, list, Age::kRecent);
}

Status nvmlDeviceGetGraphicsRunningProcesses(Device handle, unsigned* count, ProcessV1*) {
  return ListNobody(handle, count, Age::kAlwaysThere);
}

Status nvmlDeviceGetGraphicsRunningProcesses_v2(Device handle, unsigned* count, ProcessV2*) {
  return ListNobody(handle, count, Age::kRecent);
}

Status nvmlDeviceGetMPSComputeRunningProcesses_v2(Device handle, unsigned* count, ProcessV2*) {
  return ListNobody(handle, count, Age::kRecent);
}

Status nvmlDeviceGetMigMode(Device handle, unsigned* current, unsigned* pending) {
  return DeviceCall(handle, [&](int index) {
    return CountWithParent(index) == 0 ? kNotSupported : Give(current, *pending = kMigEnabled);
  });
}

Status nvmlDeviceGetMaxMigDeviceCount(Device handle, unsigned* count) {
  return DeviceCall(handle, [&](int) { return Give(count, kMostSlices); });
}

Status nvmlDeviceGetMigDeviceHandleByIndex(Device handle, unsigned position, Device* slice) {
  return DeviceCall(handle, [&](int parent) {
    for (int index = 0; index < Machine().DeviceCount(); index++) {
      if (DeviceAt(index).parent == parent && position-- == 0) return Give(slice, HandleOf(index));
    }
    return kNotFound;
  });
}

Status nvmlDeviceGetGpuInstanceId(Device handle, unsigned* id) {
  return DeviceCall(handle, [&](int index) { return Give<unsigned>(id, index); });
}

Status nvmlDeviceGetComputeInstanceId(Device handle, unsigned* id) {
  return DeviceCall(handle, [&](int) { return Give(id, 0u); });
}

Status nvmlDeviceGetComputeMode(Device handle, ComputeMode* mode) {
  return DeviceCall(handle, [&](int index) { return Give(mode, ComputeMode(DeviceAt(index).compute_mode.load())); });
}

Status nvmlDeviceGetFieldValues(Device handle, int count, FieldValue* fields) {
  return DeviceCall(handle, [&](int index) {
    const unsigned known = Faults().old_symbols ? kResetStatusField : kRecoveryActionField;
    for (FieldValue* field = fields; field < fields + count; field++) {
      field->status = field->id == known ? kSuccess : kNotSupported;
      field->value = DeviceAt(index).needs_reset ? kResetAction : kNoRecoveryAction;
    }
    return kSuccess;
  });
}

Status nvmlDeviceGetUtilizationRates(Device handle, Utilization* utilization) {
  return DeviceCall(handle, [&](int index) { return Give(utilization, {Machine().UsedBytes(index) ? 100u : 0u, 0}); });
}

Status nvmlDeviceGetTemperature(Device handle, Sensor, unsigned* celsius) {
  return DeviceCall(handle, [&](int) { return Give(celsius, 40u); });
}

Status nvmlDeviceGetPowerUsage(Device handle, unsigned* milliwatts) {
  return DeviceCall(handle, [&](int) { return Give(milliwatts, 62'500u); });
}

// The part of NVML's binary interface that we use, declared here so that no NVIDIA file is needed to build.
// test/native/abi.cc holds every line of it against NVIDIA's nvml.h.
#pragma once

namespace nvml {

enum Status : int {
  kSuccess = 0,
  kUninitialized = 1,
  kInvalidArgument = 2,
  kNotSupported = 3,
  kNoPermission = 4,
  kNotFound = 6,
  kInsufficientSize = 7,
  kDriverNotLoaded = 9,
  kFunctionNotFound = 13,
  kGpuIsLost = 15,
  kResetRequired = 16,
  kArgumentVersionMismatch = 25,
};

struct DeviceHandle;
using Device = DeviceHandle*;

struct Memory {
  unsigned long long total, free, used;
};

struct MemoryV2 {
  unsigned version;
  unsigned long long total, reserved, free, used;
};

struct ProcessV1 {
  unsigned pid;
  unsigned long long used;
};

struct ProcessV2 {
  unsigned pid;
  unsigned long long used;
  unsigned gpu_instance, compute_instance;
};

struct PciInfo {
  char legacy_bus_id[16];
  unsigned domain, bus, device, device_id, subsystem_id;
  char bus_id[32];
};

struct Utilization {
  unsigned gpu, memory;
};

struct FieldValue {
  unsigned id, scope;
  long long timestamp, latency;
  int type;
  Status status;
  unsigned long long value;  // a union, of which a narrower type fills the low bytes
};

enum Sensor : int { kGpuSensor = 0 };
enum ComputeMode : int { kDefaultMode = 0, kExclusiveThread = 1, kProhibited = 2, kExclusiveProcess = 3 };

constexpr unsigned kMemoryV2Version = 0x02000028;
constexpr unsigned long long kUnknownSize = ~0ULL;
constexpr unsigned kMigEnabled = 1;
constexpr unsigned kResetStatusField = 226;  // gave way to the next in driver 570
constexpr unsigned kRecoveryActionField = 230;
constexpr unsigned kNoRecoveryAction = 0;
constexpr unsigned kResetAction = 1;
constexpr unsigned kTextSize = 96;  // holds a name, a UUID or the driver's version

// X(symbol, parameters...). Each returns a Status.
#define NVML_FUNCTIONS(X)                                                                  \
  X(nvmlInit, void)                                                                        \
  X(nvmlInit_v2, void)                                                                     \
  X(nvmlShutdown, void)                                                                    \
  X(nvmlSystemGetDriverVersion, char*, unsigned)                                           \
  X(nvmlSystemGetCudaDriverVersion, int*)                                                  \
  X(nvmlSystemGetCudaDriverVersion_v2, int*)                                               \
  X(nvmlSystemGetProcessName, unsigned, char*, unsigned)                                   \
  X(nvmlDeviceGetCount, unsigned*)                                                         \
  X(nvmlDeviceGetCount_v2, unsigned*)                                                      \
  X(nvmlDeviceGetHandleByIndex, unsigned, nvml::Device*)                                   \
  X(nvmlDeviceGetHandleByIndex_v2, unsigned, nvml::Device*)                                \
  X(nvmlDeviceGetName, nvml::Device, char*, unsigned)                                      \
  X(nvmlDeviceGetUUID, nvml::Device, char*, unsigned)                                      \
  X(nvmlDeviceGetPciInfo_v2, nvml::Device, nvml::PciInfo*)                                 \
  X(nvmlDeviceGetPciInfo_v3, nvml::Device, nvml::PciInfo*)                                 \
  X(nvmlDeviceGetCudaComputeCapability, nvml::Device, int*, int*)                          \
  X(nvmlDeviceGetMemoryInfo, nvml::Device, nvml::Memory*)                                  \
  X(nvmlDeviceGetMemoryInfo_v2, nvml::Device, nvml::MemoryV2*)                             \
  X(nvmlDeviceGetComputeRunningProcesses, nvml::Device, unsigned*, nvml::ProcessV1*)       \
  X(nvmlDeviceGetComputeRunningProcesses_v2, nvml::Device, unsigned*, nvml::ProcessV2*)    \
  X(nvmlDeviceGetComputeRunningProcesses_v3, nvml::Device, unsigned*, nvml::ProcessV2*)    \
  X(nvmlDeviceGetGraphicsRunningProcesses, nvml::Device, unsigned*, nvml::ProcessV1*)      \
  X(nvmlDeviceGetGraphicsRunningProcesses_v2, nvml::Device, unsigned*, nvml::ProcessV2*)   \
  X(nvmlDeviceGetGraphicsRunningProcesses_v3, nvml::Device, unsigned*, nvml::ProcessV2*)   \
  X(nvmlDeviceGetMPSComputeRunningProcesses, nvml::Device, unsigned*, nvml::ProcessV1*)    \
  X(nvmlDeviceGetMPSComputeRunningProcesses_v2, nvml::Device, unsigned*, nvml::ProcessV2*) \
  X(nvmlDeviceGetMPSComputeRunningProcesses_v3, nvml::Device, unsigned*, nvml::ProcessV2*) \
  X(nvmlDeviceGetMigMode, nvml::Device, unsigned*, unsigned*)                              \
  X(nvmlDeviceGetMaxMigDeviceCount, nvml::Device, unsigned*)                               \
  X(nvmlDeviceGetMigDeviceHandleByIndex, nvml::Device, unsigned, nvml::Device*)            \
  X(nvmlDeviceGetGpuInstanceId, nvml::Device, unsigned*)                                   \
  X(nvmlDeviceGetComputeInstanceId, nvml::Device, unsigned*)                               \
  X(nvmlDeviceGetComputeMode, nvml::Device, nvml::ComputeMode*)                            \
  X(nvmlDeviceGetFieldValues, nvml::Device, int, nvml::FieldValue*)                        \
  X(nvmlDeviceGetUtilizationRates, nvml::Device, nvml::Utilization*)                       \
  X(nvmlDeviceGetTemperature, nvml::Device, nvml::Sensor, unsigned*)                       \
  X(nvmlDeviceGetPowerUsage, nvml::Device, unsigned*)

}  // namespace nvml

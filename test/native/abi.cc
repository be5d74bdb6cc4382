// Compiles only if native/nvml_abi.h agrees with NVIDIA's nvml.h.
#define NVML_NO_UNVERSIONED_FUNC_DEFS  // or the old symbols' names would be macros for the new ones
#include <nvml.h>

#include <cstddef>
#include <type_traits>

#include "nvml_abi.h"

// NVIDIA's type for each of ours. A struct of ours that is not paired here fails the check of its function.
template <typename Ours>
struct Theirs {
  using type = Ours;
};
template <typename Ours>
using TheirsOf = typename Theirs<Ours>::type;
template <typename Ours>
struct Theirs<Ours*> {
  using type = TheirsOf<Ours>*;
};
template <typename Result, typename... Parameters>
struct Theirs<Result(Parameters...)> {
  using type = TheirsOf<Result>(TheirsOf<Parameters>...);
};

#define TYPE(ours, theirs)      \
  template <>                   \
  struct Theirs<nvml::ours> {   \
    using type = theirs;        \
  };                            \
  static_assert(sizeof(nvml::ours) == sizeof(theirs) && alignof(nvml::ours) == alignof(theirs), "differs: " #ours)

#define FIELD(ours, field, theirs)                                                                   \
  static_assert(offsetof(nvml::ours, field) == offsetof(TheirsOf<nvml::ours>, theirs) &&             \
                    std::is_same_v<decltype(nvml::ours::field), decltype(TheirsOf<nvml::ours>::theirs)>, \
                "differs: " #ours "." #field)

#define VALUE(ours, theirs) \
  static_assert(static_cast<unsigned long long>(nvml::ours) == static_cast<unsigned long long>(theirs), "differs: " #ours)

TYPE(Status, nvmlReturn_t);
TYPE(Sensor, nvmlTemperatureSensors_t);
TYPE(ComputeMode, nvmlComputeMode_t);
TYPE(Device, nvmlDevice_t);

TYPE(Memory, nvmlMemory_t);
FIELD(Memory, total, total);
FIELD(Memory, free, free);
FIELD(Memory, used, used);

TYPE(MemoryV2, nvmlMemory_v2_t);
FIELD(MemoryV2, version, version);
FIELD(MemoryV2, total, total);
FIELD(MemoryV2, reserved, reserved);
FIELD(MemoryV2, free, free);
FIELD(MemoryV2, used, used);

TYPE(ProcessV1, nvmlProcessInfo_v1_t);
FIELD(ProcessV1, pid, pid);
FIELD(ProcessV1, used, usedGpuMemory);

TYPE(ProcessV2, nvmlProcessInfo_v2_t);
FIELD(ProcessV2, pid, pid);
FIELD(ProcessV2, used, usedGpuMemory);
FIELD(ProcessV2, gpu_instance, gpuInstanceId);
FIELD(ProcessV2, compute_instance, computeInstanceId);

TYPE(PciInfo, nvmlPciInfo_t);
FIELD(PciInfo, legacy_bus_id, busIdLegacy);
FIELD(PciInfo, domain, domain);
FIELD(PciInfo, bus, bus);
FIELD(PciInfo, device, device);
FIELD(PciInfo, device_id, pciDeviceId);
FIELD(PciInfo, subsystem_id, pciSubSystemId);
FIELD(PciInfo, bus_id, busId);

TYPE(Utilization, nvmlUtilization_t);
FIELD(Utilization, gpu, gpu);
FIELD(Utilization, memory, memory);

TYPE(FieldValue, nvmlFieldValue_t);
FIELD(FieldValue, id, fieldId);
static_assert(offsetof(nvml::FieldValue, status) == offsetof(nvmlFieldValue_t, nvmlReturn), "differs: FieldValue.status");
static_assert(offsetof(nvml::FieldValue, value) == offsetof(nvmlFieldValue_t, value), "differs: FieldValue.value");

VALUE(kSuccess, NVML_SUCCESS);
VALUE(kUninitialized, NVML_ERROR_UNINITIALIZED);
VALUE(kInvalidArgument, NVML_ERROR_INVALID_ARGUMENT);
VALUE(kNotSupported, NVML_ERROR_NOT_SUPPORTED);
VALUE(kNoPermission, NVML_ERROR_NO_PERMISSION);
VALUE(kNotFound, NVML_ERROR_NOT_FOUND);
VALUE(kInsufficientSize, NVML_ERROR_INSUFFICIENT_SIZE);
VALUE(kDriverNotLoaded, NVML_ERROR_DRIVER_NOT_LOADED);
VALUE(kFunctionNotFound, NVML_ERROR_FUNCTION_NOT_FOUND);
VALUE(kGpuIsLost, NVML_ERROR_GPU_IS_LOST);
VALUE(kResetRequired, NVML_ERROR_RESET_REQUIRED);
VALUE(kArgumentVersionMismatch, NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
VALUE(kGpuSensor, NVML_TEMPERATURE_GPU);
VALUE(kDefaultMode, NVML_COMPUTEMODE_DEFAULT);
VALUE(kExclusiveThread, NVML_COMPUTEMODE_EXCLUSIVE_THREAD);
VALUE(kProhibited, NVML_COMPUTEMODE_PROHIBITED);
VALUE(kExclusiveProcess, NVML_COMPUTEMODE_EXCLUSIVE_PROCESS);
VALUE(kResetStatusField, NVML_FI_DEV_RESET_STATUS);
VALUE(kRecoveryActionField, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION);
VALUE(kNoRecoveryAction, NVML_GPU_RECOVERY_ACTION_NONE);
VALUE(kResetAction, NVML_GPU_RECOVERY_ACTION_GPU_RESET);
VALUE(kMemoryV2Version, nvmlMemory_v2);
VALUE(kUnknownSize, NVML_VALUE_NOT_AVAILABLE);
VALUE(kMigEnabled, NVML_DEVICE_MIG_ENABLE);

static_assert(nvml::kTextSize >= NVML_DEVICE_NAME_V2_BUFFER_SIZE && nvml::kTextSize >= NVML_DEVICE_UUID_V2_BUFFER_SIZE &&
                  nvml::kTextSize >= NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE,
              "differs: kTextSize");

#define X(symbol, ...) \
  static_assert(std::is_same_v<TheirsOf<nvml::Status(__VA_ARGS__)>, decltype(symbol)>, "differs: " #symbol);
NVML_FUNCTIONS(X)

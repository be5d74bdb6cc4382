#include "session.h"

#include <algorithm>
#include <cstdio>

namespace vramkit {

namespace {

constexpr unsigned kMostDevices = 1024;
constexpr std::chrono::seconds kModesLifetime{1};

// The text that a call writes into a buffer; empty if it fails.
template <typename Call, typename... Arguments>
std::string TextFrom(const Call& call, Arguments... arguments) {
  char text[nvml::kTextSize + 1] = {};
  return call(arguments..., text, nvml::kTextSize) == nvml::kSuccess ? text : "";
}

template <typename Call, typename... Arguments>
std::optional<unsigned> NumberFrom(const Call& call, Arguments... arguments) {
  unsigned value = 0;
  return call(arguments..., &value) == nvml::kSuccess ? std::optional(value) : std::nullopt;
}

template <typename Call, typename... Arguments>
nvml::Status NewOrOld(const Call& newer, const Call& older, Arguments... arguments) {
  const nvml::Status status = newer(arguments...);
  return status == nvml::kFunctionNotFound ? older(arguments...) : status;
}

// The card works, and only declines this question.
bool Declined(nvml::Status status) {
  return status == nvml::kNotSupported || status == nvml::kNoPermission || status == nvml::kFunctionNotFound;
}

}  // namespace

Session::Session(std::unique_ptr<SharedLibrary> library) : library_(std::move(library)) {}

Session::~Session() {
  if (started_) api_.nvmlShutdown();
}

nvml::Status Session::Start() {
  if (const auto status = NewOrOld(api_.nvmlInit_v2, api_.nvmlInit); status != nvml::kSuccess) return status;
  started_ = true;
  library_->Pin();

  unsigned count = 0;
  const nvml::Status status = NewOrOld(api_.nvmlDeviceGetCount_v2, api_.nvmlDeviceGetCount, &count);
  if (status != nvml::kSuccess) return status;
  cards_.resize(std::min(count, kMostDevices));

  driver_version_ = TextFrom(api_.nvmlSystemGetDriverVersion);
  // The newer call needs libcuda; the older one answers without it.
  int cuda = 0;
  const bool answered = api_.nvmlSystemGetCudaDriverVersion_v2(&cuda) == nvml::kSuccess ||
                        api_.nvmlSystemGetCudaDriverVersion(&cuda) == nvml::kSuccess;
  if (answered && cuda > 0) cuda_version_ = cuda;
  return nvml::kSuccess;
}

bool Session::Write(Wanted wanted, Reading& out) {
  bool any_works = false;
  out.Text(driver_version_);
  out.Number(cuda_version_);
  for (unsigned index = 0; index < cards_.size(); index++) {
    out.Item();
    any_works |= WriteCard(index, wanted, out);
  }
  out.EndList();
  if (wanted.processes) processes_.ForgetUnlisted();
  return any_works;
}

nvml::Status Session::Identify(unsigned index, Card& card) {
  nvml::Device handle = nullptr;
  const auto status = NewOrOld(api_.nvmlDeviceGetHandleByIndex_v2, api_.nvmlDeviceGetHandleByIndex, index, &handle);
  if (status != nvml::kSuccess) return status;
  card.handle = handle;
  if (!card.uuid.empty()) return nvml::kSuccess;

  card.uuid = TextFrom(api_.nvmlDeviceGetUUID, handle);
  card.name = TextFrom(api_.nvmlDeviceGetName, handle);
  nvml::PciInfo pci{};
  if (api_.nvmlDeviceGetPciInfo_v3(handle, &pci) == nvml::kSuccess) {
    card.bus_id.assign(pci.bus_id, std::find(pci.bus_id, std::end(pci.bus_id), '\0'));
  } else if (api_.nvmlDeviceGetPciInfo_v2(handle, &pci) == nvml::kSuccess) {
    char text[32];
    std::snprintf(text, sizeof text, "%08X:%02X:%02X.0", pci.domain, pci.bus, pci.device);
    card.bus_id = text;
  }
  int major = 0, minor = 0;
  if (api_.nvmlDeviceGetCudaComputeCapability(handle, &major, &minor) == nvml::kSuccess) {
    card.compute_capability = std::to_string(major) + "." + std::to_string(minor);
  }
  return nvml::kSuccess;
}

// These can change under us, but not often enough to ask on every reading.
void Session::RefreshModes(Card& card) {
  const auto now = std::chrono::steady_clock::now();
  if (now < card.modes_due) return;
  card.modes_due = now + kModesLifetime;

  if (card.may_have_mig) {
    unsigned current = 0, pending = 0;
    const nvml::Status status = api_.nvmlDeviceGetMigMode(card.handle, &current, &pending);
    card.may_have_mig = !Declined(status);
    if (status == nvml::kSuccess) card.mig = current == nvml::kMigEnabled;
  }
  nvml::ComputeMode mode{};
  const nvml::Status status = api_.nvmlDeviceGetComputeMode(card.handle, &mode);
  card.compute_mode = status == nvml::kSuccess ? std::optional<unsigned>(mode) : std::nullopt;
  card.needs_reset = status == nvml::kResetRequired ? true : NeedsReset(card.handle);
}

// Every recovery action, be it a reset, a reboot or a drain, asks that no new work be started on the card.
std::optional<bool> Session::NeedsReset(nvml::Device device) {
  nvml::FieldValue fields[2] = {};
  fields[0].id = nvml::kRecoveryActionField;
  fields[1].id = nvml::kResetStatusField;
  const nvml::Status status = api_.nvmlDeviceGetFieldValues(device, 2, fields);
  for (const auto& field : fields) {
    const nvml::Status answer = status == nvml::kSuccess ? field.status : status;
    if (answer == nvml::kResetRequired) return true;
    if (answer == nvml::kSuccess) return static_cast<unsigned>(field.value) != nvml::kNoRecoveryAction;
  }
  // A driver with neither field says so only when asked something that the card itself must answer.
  unsigned celsius = 0;
  if (api_.nvmlDeviceGetTemperature(device, nvml::kGpuSensor, &celsius) == nvml::kResetRequired) return true;
  return std::nullopt;
}

// False if the card has failed.
bool Session::WriteCard(unsigned index, Wanted wanted, Reading& out) {
  Card& card = cards_[index];
  nvml::Status status = card.handle ? nvml::kSuccess : Identify(index, card);
  out.Text(card.uuid);
  out.Text(card.name);
  out.Text(card.bus_id);
  out.Text(card.compute_capability);
  if (out.Flag(card.handle != nullptr)) status = WriteUsage(card.handle, wanted, out);
  out.Number(static_cast<unsigned>(status));
  // A lost card's handle must not be used again.
  if (status != nvml::kSuccess && !Declined(status)) card.handle = nullptr;

  if (card.handle) RefreshModes(card);
  else card.modes_due = {};
  out.Number(card.handle ? card.compute_mode : std::nullopt);
  out.Number(status == nvml::kResetRequired ? true : card.handle ? card.needs_reset : std::nullopt);
  if (out.Flag(card.handle && wanted.telemetry)) WriteTelemetry(card.handle, out);
  if (out.Flag(card.handle && card.mig)) WriteSlices(card.handle, wanted, out);
  return card.handle != nullptr;
}

// Slices come and go, so nothing about them is kept.
void Session::WriteSlices(nvml::Device parent, Wanted wanted, Reading& out) {
  const unsigned count = std::min(NumberFrom(api_.nvmlDeviceGetMaxMigDeviceCount, parent).value_or(0), kMostDevices);
  for (unsigned index = 0; index < count; index++) {
    nvml::Device slice = nullptr;
    if (api_.nvmlDeviceGetMigDeviceHandleByIndex(parent, index, &slice) != nvml::kSuccess) continue;
    out.Item();
    out.Number(index);
    out.Text(TextFrom(api_.nvmlDeviceGetUUID, slice));
    out.Text(TextFrom(api_.nvmlDeviceGetName, slice));
    out.Number(NumberFrom(api_.nvmlDeviceGetGpuInstanceId, slice));
    out.Number(NumberFrom(api_.nvmlDeviceGetComputeInstanceId, slice));
    const nvml::Status status = WriteUsage(slice, wanted, out);
    out.Number(static_cast<unsigned>(status));
  }
  out.EndList();
}

// Processes first: what is allocated between the two calls is then missing from `free` before it is anyone's usage.
// The other way round it would be counted as allocated and as free at once.
nvml::Status Session::WriteUsage(nvml::Device device, Wanted wanted, Reading& out) {
  if (wanted.processes) processes_.Write(device, out);
  else out.Flag(false);
  return WriteMemory(device, out);
}

nvml::Status Session::WriteMemory(nvml::Device device, Reading& out) {
  nvml::MemoryV2 v2{nvml::kMemoryV2Version, 0, 0, 0, 0};
  nvml::Status status = api_.nvmlDeviceGetMemoryInfo_v2(device, &v2);
  const bool knows_reserve = status == nvml::kSuccess;
  nvml::Memory memory{v2.total, v2.free, v2.used};
  if (Declined(status) || status == nvml::kArgumentVersionMismatch) {
    status = api_.nvmlDeviceGetMemoryInfo(device, &memory);
  }
  if (!out.Flag(status == nvml::kSuccess)) return status;
  out.Number(memory.total);
  out.Number(memory.used);
  out.Number(memory.free);
  out.Number(knows_reserve ? v2.reserved : nvml::kUnknownSize);
  return status;
}

void Session::WriteTelemetry(nvml::Device device, Reading& out) {
  nvml::Utilization utilization{};
  const bool known = api_.nvmlDeviceGetUtilizationRates(device, &utilization) == nvml::kSuccess;
  out.Number(known ? std::optional(utilization.gpu) : std::nullopt);
  out.Number(NumberFrom(api_.nvmlDeviceGetTemperature, device, nvml::kGpuSensor));
  out.Number(NumberFrom(api_.nvmlDeviceGetPowerUsage, device));
}

}  // namespace vramkit

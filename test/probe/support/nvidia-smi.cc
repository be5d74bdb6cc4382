// A stand-in for nvidia-smi over the simulated machine in VRAMKIT_SIMULATE_FILE: the same options, formats, messages
// and exit statuses, for the questions that vramkit and its benchmark's peers ask.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "../../../native/nvml_abi.h"
#include "../../../native/simulator/interface.h"

extern "C" {
#define X(symbol, ...) nvml::Status symbol(__VA_ARGS__);
NVML_FUNCTIONS(X)
}

using namespace nvml;
using std::string;
using std::to_string;
using Row = std::map<string, string>;

const string kUnknown = "[N/A]";

[[noreturn]] void Fail(int status, const string& message) {
  std::puts(message.c_str());
  std::exit(status);
}

string Mebibytes(unsigned long long bytes) { return bytes == kUnknownSize ? kUnknown : to_string(bytes >> 20); }

template <typename Call, typename... Arguments>
string Text(Call call, Arguments... arguments) {
  char text[1024] = {};
  return call(arguments..., text, sizeof text) == kSuccess ? text : kUnknown;
}

bool IsOldDriver() {
  int version;
  return nvmlSystemGetCudaDriverVersion_v2(&version) == kFunctionNotFound;
}

Row MemoryOf(Device device) {
  MemoryV2 memory{kMemoryV2Version, kUnknownSize, kUnknownSize, kUnknownSize, kUnknownSize};
  Memory old;
  if (nvmlDeviceGetMemoryInfo_v2(device, &memory) != kSuccess && nvmlDeviceGetMemoryInfo(device, &old) == kSuccess) {
    memory = {0, old.total, kUnknownSize, old.free, old.used};
  }
  return {{"memory.total", Mebibytes(memory.total)}, {"memory.reserved", Mebibytes(memory.reserved)},
          {"memory.used", Mebibytes(memory.used)}, {"memory.free", Mebibytes(memory.free)}};
}

Row CardRow(unsigned index, Device card) {
  PciInfo pci{};
  int major, minor;
  unsigned mig, pending, celsius, milliwatts;
  Utilization busy;
  char watts[16];
  nvmlDeviceGetPciInfo_v2(card, &pci);
  nvmlDeviceGetCudaComputeCapability(card, &major, &minor);
  nvmlDeviceGetUtilizationRates(card, &busy);
  nvmlDeviceGetTemperature(card, kGpuSensor, &celsius);
  nvmlDeviceGetPowerUsage(card, &milliwatts);
  std::snprintf(watts, sizeof watts, "%.2f", milliwatts / 1000.0);
  ComputeMode mode;
  FieldValue reset{IsOldDriver() ? kResetStatusField : kRecoveryActionField};
  nvmlDeviceGetComputeMode(card, &mode);
  nvmlDeviceGetFieldValues(card, 1, &reset);
  Row row = MemoryOf(card);
  row["compute_mode"] = mode == kProhibited ? "Prohibited" : mode == kExclusiveProcess ? "Exclusive_Process" : "Default";
  row["gpu_recovery_action"] = reset.value ? "Reset" : "None";
  row["reset_status.reset_required"] = reset.value ? "Yes" : "No";
  row.insert({{"index", to_string(index)}, {"uuid", Text(nvmlDeviceGetUUID, card)},
              {"name", Text(nvmlDeviceGetName, card)}, {"pci.bus_id", pci.bus_id},
              {"driver_version", Text(nvmlSystemGetDriverVersion)},
              {"compute_cap", to_string(major) + "." + to_string(minor)},
              {"mig.mode.current", nvmlDeviceGetMigMode(card, &mig, &pending) == kSuccess ? "Enabled" : kUnknown},
              {"utilization.gpu", to_string(busy.gpu)}, {"temperature.gpu", to_string(celsius)}, {"power.draw", watts}});
  return row;
}

std::vector<Row> ProcessRows(Device device) {
  static ProcessV1 list[1024];
  unsigned count = 1024;
  std::vector<Row> rows;
  if (nvmlDeviceGetComputeRunningProcesses(device, &count, list) != kSuccess) return rows;
  for (unsigned i = 0; i < count; i++) {
    rows.push_back({{"gpu_uuid", Text(nvmlDeviceGetUUID, device)}, {"pid", to_string(list[i].pid)},
                    {"process_name", Text(nvmlSystemGetProcessName, list[i].pid)},
                    {"used_gpu_memory", Mebibytes(list[i].used)}});
  }
  return rows;
}

std::vector<Device> SlicesOf(Device card) {
  std::vector<Device> slices;
  for (Device slice; nvmlDeviceGetMigDeviceHandleByIndex(card, slices.size(), &slice) == kSuccess;) slices.push_back(slice);
  return slices;
}

string InstanceOf(Device slice) {
  unsigned id;
  nvmlDeviceGetGpuInstanceId(slice, &id);
  return to_string(id);
}

void PrintRow(const Row& row, const string& fields) {
  for (size_t at = 0, end; at < fields.size(); at = end + 1) {
    end = std::min(fields.find(',', at), fields.size());
    const auto cell = row.find(fields.substr(at, end - at));
    std::printf("%s%s", at ? ", " : "", (cell == row.end() ? kUnknown : cell->second).c_str());
  }
  std::puts("");
}

void PrintListing(unsigned index, Device card) {
  std::printf("GPU %u: %s (UUID: %s)\n", index, Text(nvmlDeviceGetName, card).c_str(), Text(nvmlDeviceGetUUID, card).c_str());
  int position = 0;
  for (Device slice : SlicesOf(card)) {
    const string name = Text(nvmlDeviceGetName, slice);
    std::printf("  MIG %-11s Device %2d: (UUID: %s)\n", name.substr(name.rfind(' ') + 1).c_str(), position++,
                Text(nvmlDeviceGetUUID, slice).c_str());
  }
}

// `-q`, as XML or as indented text.
struct Report {
  bool xml;
  int depth = 1;

  void Value(const char* tag, const char* label, const string& value) {
    if (xml) std::printf("<%s>%s</%s>\n", tag, value.c_str(), tag);
    else std::printf("%*s%-30s : %s\n", depth * 4, "", label, value.c_str());
  }

  // Without a label, only the XML has this level.
  template <typename Content>
  void Group(const char* tag, const char* label, Content print) {
    if (xml) std::printf("<%s>\n", tag);
    else if (label) std::printf("%*s%s\n", depth * 4, "", label);
    depth += label != nullptr;
    print();
    depth -= label != nullptr;
    if (xml) std::printf("</%s>\n", tag);
  }

  void Memory(Device device) {
    Row memory = MemoryOf(device);
    Group("fb_memory_usage", "FB Memory Usage", [&] {
      Value("total", "Total", memory["memory.total"] + " MiB");
      if (!IsOldDriver()) Value("reserved", "Reserved", memory["memory.reserved"] + " MiB");
      Value("used", "Used", memory["memory.used"] + " MiB");
      Value("free", "Free", memory["memory.free"] + " MiB");
    });
  }

  void Instance(Device slice) {
    Value("gpu_instance_id", "GPU Instance ID", InstanceOf(slice));
    Value("compute_instance_id", "Compute Instance ID", "0");
  }

  void Card(unsigned index, Device card) {
    std::printf(xml ? "<gpu id=\"%s\">\n" : "GPU %s\n", CardRow(index, card)["pci.bus_id"].c_str());
    Group("mig_devices", nullptr, [&] {
      int position = 0;
      for (Device slice : SlicesOf(card)) {
        Group("mig_device", "MIG Device", [&] {
          Value("index", "Index", to_string(position++));
          Instance(slice);
          Memory(slice);
        });
      }
    });
    Memory(card);
    Group("processes", "Processes", [&] {
      for (Device slice : SlicesOf(card)) {
        for (Row& row : ProcessRows(slice)) {
          Group("process_info", nullptr, [&] {
            Instance(slice);
            Value("pid", "Process ID", row["pid"]);
            Value("process_name", "    Name", row["process_name"]);
            Value("used_memory", "    Used GPU Memory", row["used_gpu_memory"] + " MiB");
          });
        }
      }
    });
    if (xml) std::puts("</gpu>");
  }
};

int main(int count, char** words) {
  Row given;
  for (int i = 1; i < count; i++) {
    const string word = words[i];
    const size_t equals = word.find('=');
    if (word == "-i" || word == "-d") given[word] = words[++i];
    else given[word.substr(0, equals)] = equals == string::npos ? "" : word.substr(equals + 1);
  }

  const char* machine = std::getenv("VRAMKIT_SIMULATE_FILE");
  vramkitSelectMachine(machine ? machine : "");
  const Status started = nvmlInit_v2();
  if (started == kDriverNotLoaded) Fail(9, "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.");
  if (started != kSuccess) Fail(started, "Failed to initialize NVML: Driver/library version mismatch");

  int cuda;
  nvmlSystemGetCudaDriverVersion(&cuda);
  const string cuda_line = "CUDA Version        : " + to_string(cuda / 1000) + "." + to_string(cuda % 1000 / 10);
  if (given.count("--version")) IsOldDriver() ? Fail(2, "ERROR: Option --version is not recognized.") : Fail(0, cuda_line);
  for (const string field : {"compute_cap", "memory.reserved", "gpu_recovery_action"}) {
    if (given.count("--query-gpu") && given["--query-gpu"].find(field) != string::npos && IsOldDriver()) {
      Fail(2, "Field \"" + field + "\" is not a valid field to query.\n");
    }
  }

  unsigned total;
  nvmlDeviceGetCount_v2(&total);
  std::map<unsigned, Device> cards;
  int status = 0;
  for (unsigned index = 0; index < total; index++) {
    if (given.count("-i") && given["-i"] != to_string(index)) continue;
    if (nvmlDeviceGetHandleByIndex_v2(index, &cards[index]) == kSuccess) continue;
    cards.erase(index);
    std::printf("Unable to determine the device handle for GPU%u: GPU is lost.  Reboot the system to recover this GPU\n", index);
    status = kGpuIsLost;
    if (!given.count("-L")) return status;
  }
  if (cards.empty() && !status) Fail(6, "No devices were found");

  Report report{given.count("-x") > 0};
  if (given.count("-q")) std::puts(report.xml ? "<?xml version=\"1.0\" ?>\n<nvidia_smi_log>" : cuda_line.c_str());
  for (const auto& [index, card] : cards) {
    if (given.count("-L")) PrintListing(index, card);
    if (given.count("-q")) report.Card(index, card);
    if (given.count("--query-gpu")) PrintRow(CardRow(index, card), given["--query-gpu"]);
    if (given.count("--query-compute-apps")) {
      for (const Row& row : ProcessRows(card)) PrintRow(row, given["--query-compute-apps"]);
    }
  }
  if (report.xml) std::puts("</nvidia_smi_log>");
  return status;
}

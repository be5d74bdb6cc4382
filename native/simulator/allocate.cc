// What stands in for CUDA's allocations.
#include <map>
#include <mutex>

#include "../nvml_abi.h"
#include "interface.h"
#include "machine.h"

#ifdef __linux__
#include "../limit/card_limit.h"
#endif

namespace vramkit::simulator {

namespace {

#ifdef __linux__
using limit::CardLimit;

// The job's limit, kept by the code that keeps it on a real card. Null if its count cannot be joined.
CardLimit* LimitOn(int device) {
  static limit::Settings settings;
  static CardLimit limits[kMostDevices];
  [[maybe_unused]] static const bool read = (settings.ReadEnvironment(true), true);
  return limits[device].Join(settings, device, 0) ? &limits[device] : nullptr;
}
#else
struct CardLimit {
  bool Claim(int64_t) { return true; }
  void Settle(int64_t, int64_t) {}
  void Release(int64_t) {}
};

CardLimit* LimitOn(int) {
  static CardLimit none;
  return &none;
}
#endif

// This process's memory on one device.
struct Holding {
  std::unique_ptr<Machine> owner;
  Block* block = nullptr;
};

void GiveBack(Holding& holding, int64_t bytes) {
  if ((holding.block->bytes -= bytes) == 0) holding = {};
}

Outcome Take(Machine& machine, const char* path, int device, int64_t bytes, Holding& holding) {
  machine.Reap();
  const Device& target = machine.layout().devices[device];
  const auto room = [&] { return target.total_bytes - target.reserved_bytes - machine.UsedBytes(device); };
  const bool needs_it_alone = machine.CardOf(device).compute_mode == nvml::kExclusiveProcess && !holding.block;
  if (needs_it_alone && machine.HasOtherProcess(device, nullptr)) return kTaken;
  if (room() < bytes) return kNoRoom;

  if (!holding.block || holding.owner->Removed()) {
    auto owner = Machine::Open(path);
    Block* block = owner ? owner->Claim(device) : nullptr;
    if (!block) return kUnusable;
    // What was taken on a machine that has been removed will be given back to this one.
    if (holding.block) block->bytes = holding.block->bytes.load();
    holding = {std::move(owner), block};
  }
  // Take, then look again: of two processes that race for the last of the memory, at least one sees the other.
  holding.block->bytes += bytes;
  const bool taken = needs_it_alone && holding.owner->HasOtherProcess(device, holding.block);
  if (!taken && room() >= 0) return kDone;
  GiveBack(holding, bytes);
  return taken ? kTaken : kNoRoom;
}

}  // namespace

}  // namespace vramkit::simulator

int vramkitAllocate(const char* path, int device, int64_t bytes) {
  using namespace vramkit::simulator;
  static auto& mutex = *new std::mutex;
  static auto& holdings = *new std::map<std::pair<std::string, int>, Holding>;
  std::lock_guard lock(mutex);

  Holding& holding = holdings[{path, device}];
  if (bytes <= 0) {
    if (!holding.block) return kDone;
    GiveBack(holding, -bytes);
    LimitOn(device)->Release(-bytes);
    return kDone;
  }

  const auto machine = Machine::Open(path);
  if (!machine || device < 0 || device >= machine->DeviceCount()) return kUnusable;
  const Device& card = machine->CardOf(device);
  if (card.lost) return kUnusable;
  if (card.needs_reset) return kNeedsReset;
  if (card.compute_mode == nvml::kProhibited) return kProhibited;

  // The context comes with the first allocation, and is never given back.
  if (!holding.block) bytes += card.context_bytes;
  CardLimit* limit = LimitOn(device);
  if (!limit || !limit->Claim(bytes)) return kOverLimit;
  const Outcome outcome = Take(*machine, path, device, bytes, holding);
  limit->Settle(bytes, outcome == kDone ? bytes : 0);
  return outcome;
}

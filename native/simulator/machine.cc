#include "machine.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>

#include "../nvml_abi.h"
#include "interface.h"

namespace vramkit::simulator {

namespace {

int64_t NowMs() {
  using namespace std::chrono;
  return duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count();
}

}  // namespace

std::unique_ptr<Machine> Machine::Open(const std::string& path) {
  std::unique_ptr<Machine> machine(new Machine(path));
  if (!machine->file_.data() || machine->layout().version != kFormatVersion) return nullptr;
  return machine;
}

int Machine::DeviceCount() const { return static_cast<int>(std::clamp<int64_t>(layout().device_count, 0, kMostDevices)); }

int Machine::BlockCount() const { return static_cast<int>(std::clamp<int64_t>(layout().blocks_in_use, 0, kMostBlocks)); }

bool Machine::HoldsMemory(const Block& block) const {
  const int64_t ended_at = block.ended_at;
  return block.bytes != 0 && (ended_at == 0 || NowMs() < ended_at + layout().faults.return_lag_ms);
}

void Machine::Reap() {
  for (int number = 0; number < BlockCount(); number++) {
    Block& block = layout().blocks[number];
    if (block.bytes == 0 || block.ended_at != 0 || !file_.TryLock(number)) continue;
    if (block.ended_at == 0) block.ended_at = NowMs();
    file_.Unlock(number);
  }
}

bool Machine::IsOn(const Block& block, int device) const {
  const uint64_t on = block.device;
  return on < kMostDevices && (static_cast<int>(on) == device || layout().devices[on].parent == device);
}

int64_t Machine::UsedBytes(int device) const {
  int64_t used = 0;
  for (int number = 0, count = BlockCount(); number < count; number++) {
    const Block& block = layout().blocks[number];
    if (IsOn(block, device) && HoldsMemory(block)) used += block.bytes;
  }
  return used;
}

bool Machine::HasOtherProcess(int device, const Block* own) const {
  const Block* blocks = layout().blocks;
  return std::any_of(blocks, blocks + BlockCount(), [&](const Block& block) {
    return &block != own && block.bytes != 0 && block.ended_at == 0 && IsOn(block, device);
  });
}

const Device& Machine::CardOf(int device) const {
  const uint64_t parent = layout().devices[device].parent;
  return layout().devices[parent < kMostDevices ? parent : device];
}

Block* Machine::Claim(int device) {
  for (int number = 0; number < kMostBlocks; number++) {
    Block& block = layout().blocks[number];
    if (HoldsMemory(block) || !file_.TryLock(number)) continue;
    block.bytes = 0;
    block.ended_at = 0;
    block.device = device;
    block.pid = OwnPid();
    block.pid_namespace = OwnPidNamespace();
    int64_t in_use = layout().blocks_in_use;
    while (in_use <= number && !layout().blocks_in_use.compare_exchange_weak(in_use, number + 1)) continue;
    return &block;
  }
  return nullptr;
}

}  // namespace vramkit::simulator

int vramkitAllocate(const char* path, int device, int64_t bytes) {
  using namespace vramkit::simulator;
  struct Holding {
    std::unique_ptr<Machine> owner;
    Block* block = nullptr;
  };
  static auto& mutex = *new std::mutex;
  static auto& holdings = *new std::map<std::pair<std::string, int>, Holding>;
  std::lock_guard lock(mutex);

  Holding& holding = holdings[{path, device}];
  if (bytes <= 0) {
    if (holding.block && (holding.block->bytes += bytes) == 0) holding = {};
    return kDone;
  }

  const auto machine = Machine::Open(path);
  if (!machine || device < 0 || device >= machine->DeviceCount()) return kUnusable;
  const Device &target = machine->layout().devices[device], &card = machine->CardOf(device);
  if (card.lost) return kUnusable;
  if (card.needs_reset) return kNeedsReset;
  if (card.compute_mode == nvml::kProhibited) return kProhibited;
  machine->Reap();
  const auto room = [&] { return target.total_bytes - target.reserved_bytes - machine->UsedBytes(device); };
  const bool needs_it_alone = card.compute_mode == nvml::kExclusiveProcess && !holding.block;
  if (needs_it_alone && machine->HasOtherProcess(device, nullptr)) return kTaken;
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
  if ((holding.block->bytes -= bytes) == 0) holding = {};
  return taken ? kTaken : kNoRoom;
}

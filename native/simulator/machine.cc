#include "machine.h"

#include <algorithm>
#include <chrono>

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

bool Machine::IsListed(const Block& block) const {
  const uint32_t listed_at = block.listed_at;
  return block.bytes != 0 && block.ended_at == 0 &&
         (listed_at == 0 || static_cast<int32_t>(static_cast<uint32_t>(NowMs()) - listed_at) >= 0);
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
    block.pid = static_cast<uint32_t>(OwnPid());
    const int64_t lag_ms = CardOf(device).list_lag_ms;
    block.listed_at = lag_ms ? static_cast<uint32_t>(NowMs() + lag_ms) | 1 : 0;
    block.pid_namespace = OwnPidNamespace();
    int64_t in_use = layout().blocks_in_use;
    while (in_use <= number && !layout().blocks_in_use.compare_exchange_weak(in_use, number + 1)) continue;
    return &block;
  }
  return nullptr;
}

}  // namespace vramkit::simulator

// The file that is a simulated machine, mapped by every process that uses it. lib/probe/simulator/machine-file.ts
// writes all but the blocks, and must agree with this.
#pragma once

#include <atomic>
#include <cstdint>

namespace vramkit::simulator {

using Word = std::atomic<int64_t>;

constexpr int64_t kFormatVersion = 1;
constexpr int kMostDevices = 128;
constexpr int kMostBlocks = 1024;

struct Faults {
  Word driver_status;   // unless 0, what every call returns
  Word delay_ms;        // before every call
  Word stuck;           // calls do not return while this is set
  Word old_symbols;     // as a driver from before the _v2 and _v3 calls
  Word unknown_sizes;   // as WDDM
  Word hide_processes;  // as WSL2
  Word host_pids;       // as a container that is shown the host's pids
  Word return_lag_ms;   // between a process's end and the return of its memory
};

struct Counters {
  Word calls, starts, shutdowns, identity_calls, process_name_calls;
};

// Cards come first, in their order; then MIG slices.
struct Device {
  Word total_bytes;
  Word reserved_bytes;
  Word parent;  // -1 for a card
  Word lost;
  Word unified;
  char name[96];
  char uuid[48];
  // Version 0.1.0 shares these files, and has zeros from here on: each must mean "as usual".
  Word compute_mode;  // NVML's number
  Word needs_reset;
  Word context_bytes;    // what each process takes with its first allocation
  Word list_lag_ms;      // between a process's first allocation and its being listed
  Word real_call_times;  // calls take as long as on a real card
  Word unused;
};

// One process's memory on one device. It is alive while that process holds the file lock of the same number.
struct Block {
  Word bytes;     // 0: the block is unused
  Word ended_at;  // 0 while alive
  Word device;
  std::atomic<uint32_t> pid;
  std::atomic<uint32_t> listed_at;  // the low bits of a time; 0: at once
  Word pid_namespace;
};

struct Layout {
  Word version;
  Word device_count;
  Faults faults;
  Counters counters;
  Word blocks_in_use;  // no block from here on has ever been used
  Device devices[kMostDevices];
  Block blocks[kMostBlocks];
};

static_assert(sizeof(Layout) == 16 * 8 + kMostDevices * 232 + kMostBlocks * 40);

}  // namespace vramkit::simulator

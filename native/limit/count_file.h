// The file in which the processes of one job count their video memory. Each maps it, and writes only its own slot.
#pragma once

#include <fcntl.h>

#include <atomic>
#include <cstdint>

namespace vramkit::limit {

using Word = std::atomic<int64_t>;

constexpr int64_t kMagic = 0x74696d696c6b76;  // "vklimit"
constexpr int64_t kFormatVersion = 2;
constexpr int64_t kNoLimit = INT64_MAX;
constexpr unsigned kMostCards = 128;
constexpr int kMostSlots = 1024;

// One process's memory on one card. The process lives while the file's byte of the slot's number is locked.
struct Slot {
  Word ticket;  // unique to each owner; 0 when there is none, and the rest means nothing
  Word card;
  Word overhead_bytes;  // what the card loses beyond the count, while the process has anything on it
  Word claimed_bytes;   // allowed, and not yet answered by the driver
  Word held_bytes;
};

struct Peak {
  Word held_bytes;
  Word charged_bytes;  // with overheads: the least limit that would have refused nothing
};

struct CountFile {
  Word magic;
  Word version;
  Word limit_bytes;   // on each card. The lease's holder may change it at any time
  Word holder;         // for a guarded job, the number in the name of its holder's socket; otherwise 0
  Word allowed_bytes;  // what a guarded job may have on each card without asking its holder
  Word holder_silent;  // set by a process whose question got no answer, and cleared by the holder
  Word slots_in_use;  // no slot from here on has ever had an owner
  Word last_ticket;
  Word refusals;
  Word refused_bytes;    // what the last refusal asked for,
  Word held_at_refusal;  // and what the job held on that card then
  Peak peaks[kMostCards];
  Slot slots[kMostSlots];

  bool IsKnownFormat() const { return magic == kMagic && version == kFormatVersion; }

  int SlotCount() const {
    const int64_t count = slots_in_use;
    return count < 0 ? 0 : count > kMostSlots ? kMostSlots : static_cast<int>(count);
  }
};

static_assert(sizeof(CountFile) == 43096 && Word::is_always_lock_free);

inline struct flock LockOfSlot(int number) {
  struct flock range {};
  range.l_type = F_WRLCK;
  range.l_whence = SEEK_SET;
  range.l_start = number;
  range.l_len = 1;
  return range;
}

// Only on the kernel's word: after an error, the owner is taken to live.
inline bool OwnerHasEnded(int fd, int number) {
  struct flock range = LockOfSlot(number);
  return fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type == F_UNLCK;
}

}  // namespace vramkit::limit

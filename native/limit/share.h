// One process's part in one job's count, on one card.
//
// There is no lock over the count, so a process that is stopped or killed at any instant holds up no other.
#pragma once

#include <sys/types.h>

#include "count_file.h"

namespace vramkit::limit {

class Share {
 public:
  // Takes a slot in the file at `path`, which must outlive this. Where that file is missing, closed to this user or of
  // another format, the process counts alone, against `limit_bytes`. False if it is worth trying again later, which
  // a job with no limit never does: it counts alone rather than be refused memory.
  bool Join(const char* path, int64_t limit_bytes, unsigned card, int64_t overhead_bytes);
  // For a forked child, whose copy of this is its parent's share. Leaves the slot alone.
  void Forget();

  // Sets `bytes` aside if the job's limit or guard allows them, and records a refusal if not.
  bool Claim(int64_t bytes);
  // Ends a claim, of which the driver gave `given_bytes`.
  void Settle(int64_t claimed_bytes, int64_t given_bytes);
  void Release(int64_t bytes) { slot_->held_bytes -= bytes; }

  int64_t LimitBytes() const { return file_->limit_bytes; }
  // What this process could still take.
  int64_t RoomBytes();

 private:
  struct Totals {
    int64_t held = 0;
    int64_t pending = 0;  // allowed, and not yet answered by the driver
    int64_t charged = 0;  // with overheads
    int64_t claimed = 0;  // with overheads and claims
    bool others = false;  // some of it is another process's
  };

  enum class Joined { kYes, kNotNow, kNever };

  Joined Map();
  Joined TakeSlot();
  void Occupy(int number, int64_t overhead_bytes);
  bool ClaimUnderLimit(int64_t bytes);
  bool ClaimUnderGuard(int64_t bytes);
  bool ClaimWithin(const Word& most_bytes, int64_t bytes);
  Totals Sum() const;
  Totals SumOfLiving();
  int64_t OverheadToCome() const { return slot_->held_bytes > 0 ? 0 : slot_->overhead_bytes.load(); }
  void RaisePeak();

  const char* path_ = nullptr;  // null while counting alone
  ino_t inode_ = 0;
  unsigned card_ = 0;
  CountFile* file_ = nullptr;
  Slot* slot_ = nullptr;
};

}  // namespace vramkit::limit

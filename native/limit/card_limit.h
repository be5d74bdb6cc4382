// All the limits that hold one process on one card: its job's, and those of the jobs around that one.
#pragma once

#include <climits>

#include "share.h"

namespace vramkit::limit {

// From VRAMKIT_COUNT_1 and on, outermost first. lib/limit/environment.ts writes them.
struct Settings {
  static constexpr int kMostJobs = 8;

  struct Job {
    int64_t limit_bytes;
    char path[PATH_MAX];
  };

  void ReadEnvironment(bool simulated_only);
  // Whether any of the jobs has a fixed limit. The others are guarded, or only counted.
  bool HasLimit() const;

  int count;
  Job jobs[kMostJobs];
};

// All zeros is one that has not joined yet.
class CardLimit {
 public:
  // Must succeed before the rest is used. `settings` must outlive this.
  bool Join(const Settings& settings, unsigned card, int64_t overhead_bytes);
  void Forget();

  // As Share's, in every count or in none.
  bool Claim(int64_t bytes);
  void Settle(int64_t claimed_bytes, int64_t given_bytes);
  void Release(int64_t bytes);

  // The least of any count.
  int64_t LimitBytes() const;
  int64_t RoomBytes();

 private:
  int count_ = 0;
  Share shares_[Settings::kMostJobs];
};

}  // namespace vramkit::limit

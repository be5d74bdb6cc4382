#include "card_limit.h"

#include <cstdlib>
#include <cstring>

namespace vramkit::limit {

// A value is LIMIT:real:PATH or LIMIT:simulated:PATH, with the limit in bytes, or -1 for none.
void Settings::ReadEnvironment(bool simulated_only) {
  char name[] = "VRAMKIT_COUNT_1";
  count = 0;
  for (int depth = 0; depth < kMostJobs; depth++, name[sizeof name - 2]++) {
    const char* value = std::getenv(name);
    if (!value) return;
    const char* kind = std::strchr(value, ':');
    const char* path = kind ? std::strchr(kind + 1, ':') : nullptr;
    if (!path || (simulated_only && kind[1] != 's')) continue;
    Job& job = jobs[count++];
    // Not strtoll, which the headers of glibc 2.38 turn into a symbol that older systems lack.
    job.limit_bytes = *value == '-' ? kNoLimit : 0;
    for (int at = 0; at < 18 && value[at] >= '0' && value[at] <= '9'; at++) {
      job.limit_bytes = job.limit_bytes * 10 + (value[at] - '0');
    }
    const size_t length = strnlen(path + 1, sizeof job.path - 1);
    std::memcpy(job.path, path + 1, length);
    job.path[length] = '\0';
  }
}

bool Settings::HasLimit() const {
  for (int job = 0; job < count; job++) {
    if (jobs[job].limit_bytes != kNoLimit) return true;
  }
  return false;
}

bool CardLimit::Join(const Settings& settings, unsigned card, int64_t overhead_bytes) {
  for (; count_ < settings.count; count_++) {
    const Settings::Job& job = settings.jobs[count_];
    if (!shares_[count_].Join(job.path, job.limit_bytes, card, overhead_bytes)) return false;
  }
  return true;
}

void CardLimit::Forget() {
  while (count_ > 0) shares_[--count_].Forget();
}

// Innermost first, so that a job which both would refuse hears of it itself.
bool CardLimit::Claim(int64_t bytes) {
  for (int job = count_ - 1; job >= 0; job--) {
    if (shares_[job].Claim(bytes)) continue;
    while (++job < count_) shares_[job].Settle(bytes, 0);
    return false;
  }
  return true;
}

void CardLimit::Settle(int64_t claimed_bytes, int64_t given_bytes) {
  for (int job = 0; job < count_; job++) shares_[job].Settle(claimed_bytes, given_bytes);
}

void CardLimit::Release(int64_t bytes) {
  for (int job = 0; job < count_; job++) shares_[job].Release(bytes);
}

int64_t CardLimit::LimitBytes() const {
  int64_t least = kNoLimit;
  for (int job = 0; job < count_; job++) {
    if (const int64_t limit = shares_[job].LimitBytes(); limit < least) least = limit;
  }
  return least;
}

int64_t CardLimit::RoomBytes() {
  int64_t least = kNoLimit;
  for (int job = 0; job < count_; job++) {
    if (const int64_t room = shares_[job].RoomBytes(); room < least) least = room;
  }
  return least;
}

}  // namespace vramkit::limit

#include "share.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include <cerrno>

#include "holder.h"
#include "old_glibc.h"

namespace vramkit::limit {

namespace {

// How long a claim waits to learn whether the claims that are in its way succeed.
constexpr int64_t kLongestWaitNs = 200'000'000;
constexpr int64_t kLongestPauseNs = 1'000'000;
// How long a guarded job waits for each of its holder's answers.
constexpr int64_t kLongestSilenceNs = 1'000'000'000;
// A process asks again when another of the job has taken what the lease grew by. After this many times, it takes the memory.
constexpr int kMostQuestions = 256;

void RaiseTo(Word& word, int64_t value) {
  for (int64_t seen = word; seen < value && !word.compare_exchange_weak(seen, value);) continue;
}

bool IsShortage(int error) { return error == EMFILE || error == ENFILE || error == ENOMEM || error == EINTR; }

// An open count file, closed at the end of its scope.
struct Opened {
  explicit Opened(const char* path) : fd(open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)) {
    struct stat status;
    if (fd < 0) may_work_later = IsShortage(errno);
    else if (ReadStatus(fd, status) && status.st_size == sizeof(CountFile)) inode = status.st_ino;
  }
  ~Opened() {
    if (fd >= 0) close(fd);
  }

  const int fd;
  ino_t inode = 0;  // 0: no use
  bool may_work_later = false;
};

}  // namespace

bool Share::Join(const char* path, int64_t limit_bytes, unsigned card, int64_t overhead_bytes) {
  if (slot_) return true;
  path_ = path;
  card_ = card % kMostCards;
  Joined joined = Map();
  if (joined == Joined::kYes) joined = TakeSlot();
  if (joined != Joined::kYes) Forget();
  if (joined == Joined::kNotNow && limit_bytes != kNoLimit) return false;
  if (joined != Joined::kYes) {
    void* memory = mmap(nullptr, sizeof(CountFile), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return false;
    file_ = static_cast<CountFile*>(memory);
    file_->limit_bytes = limit_bytes;
    slot_ = file_->slots;
  }
  Occupy(static_cast<int>(slot_ - file_->slots), overhead_bytes);
  return true;
}

Share::Joined Share::Map() {
  const Opened opened(path_);
  if (!opened.inode) return opened.may_work_later ? Joined::kNotNow : Joined::kNever;
  void* memory = mmap(nullptr, sizeof(CountFile), PROT_READ | PROT_WRITE, MAP_SHARED, opened.fd, 0);
  if (memory == MAP_FAILED) return IsShortage(errno) ? Joined::kNotNow : Joined::kNever;
  file_ = static_cast<CountFile*>(memory);
  inode_ = opened.inode;
  return file_->IsKnownFormat() ? Joined::kYes : Joined::kNever;
}

// The lock belongs to the open file, which a mapping keeps open. So it needs no descriptor that the program could
// close, no child inherits it, and it ends exactly when this process dies or execs.
Share::Joined Share::TakeSlot() {
  const Opened opened(path_);
  if (opened.inode != inode_) return opened.may_work_later ? Joined::kNotNow : Joined::kNever;
  for (int number = 0; number < kMostSlots; number++) {
    const struct flock range = LockOfSlot(number);
    if (fcntl(opened.fd, F_OFD_SETLK, &range) != 0) {
      if (errno == EAGAIN || errno == EACCES) continue;
      return Joined::kNever;
    }
    void* keeper = mmap(nullptr, 1, PROT_NONE, MAP_SHARED, opened.fd, 0);
    if (keeper == MAP_FAILED) break;
    madvise(keeper, 1, MADV_DONTFORK);
    slot_ = &file_->slots[number];
    return Joined::kYes;
  }
  return Joined::kNotNow;
}

void Share::Occupy(int number, int64_t overhead_bytes) {
  slot_->ticket = 0;
  slot_->claimed_bytes = 0;
  slot_->held_bytes = 0;
  slot_->card = card_;
  slot_->overhead_bytes = overhead_bytes;
  slot_->ticket = ++file_->last_ticket;
  RaiseTo(file_->slots_in_use, number + 1);
}

void Share::Forget() {
  if (file_) munmap(file_, sizeof(CountFile));
  path_ = nullptr;
  file_ = nullptr;
  slot_ = nullptr;
}

Share::Totals Share::Sum() const {
  Totals totals;
  for (const Slot *slot = file_->slots, *end = slot + file_->SlotCount(); slot < end; slot++) {
    if (slot->ticket == 0 || slot->card != card_) continue;
    // In the order opposite to Settle's, so that bytes on their way from one to the other are never missed.
    const int64_t claimed = slot->claimed_bytes;
    const int64_t held = slot->held_bytes;
    if (claimed + held <= 0) continue;
    const int64_t overhead = slot->overhead_bytes;
    totals.held += held;
    totals.pending += claimed;
    totals.charged += held > 0 ? held + overhead : 0;
    totals.claimed += claimed + held + overhead;
    totals.others |= slot != slot_;
  }
  return totals;
}

// Asking the kernel who lives is slow, so it is left until the answer matters.
Share::Totals Share::SumOfLiving() {
  const Totals totals = Sum();
  if (!totals.others || !path_) return totals;
  const Opened opened(path_);
  for (int number = 0, count = opened.inode == inode_ ? file_->SlotCount() : 0; number < count; number++) {
    Slot& slot = file_->slots[number];
    int64_t ticket = slot.ticket;
    if (ticket == 0 || &slot == slot_ || slot.card != card_ || !OwnerHasEnded(opened.fd, number)) continue;
    slot.ticket.compare_exchange_strong(ticket, 0);  // unless it has a new owner by now
  }
  return Sum();
}

bool Share::Claim(int64_t bytes) {
  if (file_->holder != 0 ? ClaimUnderGuard(bytes) : ClaimUnderLimit(bytes)) return true;
  file_->refused_bytes = bytes;
  file_->held_at_refusal = Sum().held;
  file_->refusals++;
  return false;
}

// Take, then look again: of two that race for the last of the room, at least one sees the other.
bool Share::ClaimWithin(const Word& most_bytes, int64_t bytes) {
  slot_->claimed_bytes += bytes;
  const int64_t claimed = Sum().claimed;
  if (claimed <= most_bytes) return true;
  slot_->claimed_bytes -= bytes;
  return false;
}

bool Share::ClaimUnderGuard(int64_t bytes) {
  const auto wanted = [&](const Totals& totals) { return totals.claimed + OverheadToCome() + bytes; };
  for (int questions = 0; questions < kMostQuestions;) {
    Totals totals = Sum();
    if (wanted(totals) > file_->allowed_bytes) totals = SumOfLiving();
    if (wanted(totals) <= file_->allowed_bytes) {
      if (ClaimWithin(file_->allowed_bytes, bytes)) return true;
      continue;
    }
    if (file_->holder_silent) break;

    questions++;
    const Answer answer = AskHolder(file_->holder, {wanted(totals), totals.pending + bytes}, NowNs() + kLongestSilenceNs);
    if (answer == Answer::kRefused) return false;
    if (answer == Answer::kSilence) file_->holder_silent = 1;
    if (answer != Answer::kGrown) break;
  }
  slot_->claimed_bytes += bytes;
  return true;
}

bool Share::ClaimUnderLimit(int64_t bytes) {
  Totals totals = Sum();
  for (int64_t deadline = 0;;) {
    if (totals.charged + OverheadToCome() + bytes > LimitBytes()) totals = SumOfLiving();
    if (totals.charged + OverheadToCome() + bytes > LimitBytes()) return false;
    if (ClaimWithin(file_->limit_bytes, bytes)) return true;

    // Only claims are in the way, and they may come to nothing. The clock's low digits keep two that meet from
    // meeting again.
    const int64_t now = NowNs();
    if (deadline == 0) deadline = now + kLongestWaitNs;
    if (now > deadline) return false;
    const timespec pause{0, static_cast<long>(now % 1009 * (kLongestPauseNs / 1009))};
    nanosleep(&pause, nullptr);
    totals = SumOfLiving();
  }
}

void Share::Settle(int64_t claimed_bytes, int64_t given_bytes) {
  slot_->held_bytes += given_bytes;
  slot_->claimed_bytes -= claimed_bytes;
  if (given_bytes > 0) RaisePeak();
}

void Share::RaisePeak() {
  Peak& peak = file_->peaks[card_];
  Totals totals = Sum();
  if (totals.held <= peak.held_bytes && totals.charged <= peak.charged_bytes) return;
  if (totals.others) totals = SumOfLiving();
  // A sum is not taken in one instant: it can have both a block that was freed and the one that took its place.
  const Totals again = Sum();
  RaiseTo(peak.held_bytes, totals.held < again.held ? totals.held : again.held);
  RaiseTo(peak.charged_bytes, totals.charged < again.charged ? totals.charged : again.charged);
}

int64_t Share::RoomBytes() {
  const int64_t room = LimitBytes() - SumOfLiving().charged - OverheadToCome();
  return room > 0 ? room : 0;
}

}  // namespace vramkit::limit

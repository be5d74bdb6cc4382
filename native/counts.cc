#ifdef __linux__

#include "counts.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <memory>

#include "limit/count_file.h"

namespace vramkit {

using namespace limit;

namespace {

// Changes the count whose descriptor is the call's first argument. An empty file becomes a count.
template <typename Change>
void ChangeCount(const Napi::CallbackInfo& info, Change change) {
  const int fd = info[0].As<Napi::Number>();
  // With all its blocks: in a full file system, the job's first write to a hole would kill it.
  if (const int error = posix_fallocate(fd, 0, sizeof(CountFile))) throw Napi::Error::New(info.Env(), std::strerror(error));
  void* memory = mmap(nullptr, sizeof(CountFile), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) throw Napi::Error::New(info.Env(), std::strerror(errno));
  auto* file = static_cast<CountFile*>(memory);
  change(*file);
  file->version = kFormatVersion;
  file->magic = kMagic;
  munmap(memory, sizeof(CountFile));
}

}  // namespace

// setCountLimit(fd, bytes): -1 is no limit.
void SetCountLimit(const Napi::CallbackInfo& info) {
  const int64_t bytes = info[1].As<Napi::Number>().Int64Value();
  ChangeCount(info, [&](CountFile& file) { file.limit_bytes = bytes < 0 ? kNoLimit : bytes; });
}

// setCountGuard(fd, holder, allowedBytes)
void SetCountGuard(const Napi::CallbackInfo& info) {
  const int64_t holder = info[1].As<Napi::Number>().Int64Value();
  const int64_t bytes = info[2].As<Napi::Number>().Int64Value();
  ChangeCount(info, [&](CountFile& file) {
    file.allowed_bytes = bytes;
    file.holder = holder;
    file.holder_silent = 0;
  });
}

// readCount(fd): null if the file is no count of this format.
Napi::Value ReadCount(const Napi::CallbackInfo& info) {
  const Napi::Env env = info.Env();
  const int fd = info[0].As<Napi::Number>();
  // A copy, not a mapping: the file may be another user's, who could cut it short under us.
  const auto file = std::make_unique<CountFile>();
  if (pread(fd, file.get(), sizeof(CountFile), 0) != sizeof(CountFile) || !file->IsKnownFormat()) return env.Null();

  double held[kMostCards] = {}, charged[kMostCards] = {};
  for (int number = 0; number < file->SlotCount(); number++) {
    const Slot& slot = file->slots[number];
    const uint64_t card = slot.card;
    const double taken = static_cast<double>(slot.held_bytes) + slot.claimed_bytes;
    if (slot.ticket == 0 || card >= kMostCards || taken <= 0 || OwnerHasEnded(fd, number)) continue;
    held[card] += slot.held_bytes;
    charged[card] += taken + slot.overhead_bytes;
  }

  auto cards = Napi::Array::New(env);
  for (unsigned card = 0; card < kMostCards; card++) {
    const Peak& peak = file->peaks[card];
    if (peak.held_bytes == 0 && charged[card] == 0) continue;
    auto entry = Napi::Object::New(env);
    entry["instance"] = card;
    entry["usedBytes"] = held[card];
    entry["chargedBytes"] = charged[card];
    entry["peakBytes"] = static_cast<double>(peak.held_bytes);
    entry["peakChargedBytes"] = static_cast<double>(peak.charged_bytes);
    cards[cards.Length()] = entry;
  }
  auto count = Napi::Object::New(env);
  count["limitBytes"] = file->limit_bytes == kNoLimit ? -1.0 : static_cast<double>(file->limit_bytes);
  count["holder"] = static_cast<double>(file->holder);
  count["holderSilent"] = file->holder_silent != 0;
  count["refusals"] = static_cast<double>(file->refusals);
  count["refusedBytes"] = static_cast<double>(file->refused_bytes);
  count["usedAtRefusalBytes"] = static_cast<double>(file->held_at_refusal);
  count["cards"] = cards;
  return count;
}

}  // namespace vramkit

#endif

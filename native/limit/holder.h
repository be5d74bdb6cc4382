// The question that a guarded job puts to the holder of its lease. lib/limit/questions.ts is the other side.
#pragma once

#include <cstdint>

namespace vramkit::limit {

struct Question {
  int64_t wanted_bytes;   // what the job would have on the card with this allocation
  int64_t pending_bytes;  // the part of that which the driver has not given yet
};

// The holder sends one of the first three as a single byte.
enum class Answer : char {
  kGrown = 'g',    // the lease is larger now, so try again
  kAllowed = 'a',  // take the memory, although the lease does not cover it
  kRefused = 'r',
  kSilence = 's',  // no answer came by the deadline
};

// Nanoseconds on the monotonic clock.
int64_t NowNs();

// `holder` is the number in the name of the holder's socket. If the holder cannot be reached, the answer is kAllowed.
Answer AskHolder(int64_t holder, const Question& question, int64_t deadline_ns);

}  // namespace vramkit::limit

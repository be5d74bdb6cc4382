#include "holder.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace vramkit::limit {

namespace {

// An abstract address, which needs no file and ends with its process. It fills the whole field, because versions of
// Node disagree on whether a shorter name is padded.
sockaddr_un AddressOf(int64_t holder) {
  constexpr char kPrefix[] = "\0vramkit-guard-";
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  std::memcpy(address.sun_path, kPrefix, sizeof kPrefix - 1);
  for (size_t at = sizeof address.sun_path; at-- > sizeof kPrefix - 1; holder /= 10) {
    address.sun_path[at] = static_cast<char>('0' + holder % 10);
  }
  return address;
}

bool AwaitInput(int fd, int64_t deadline_ns) {
  pollfd wait{fd, POLLIN, 0};
  for (int64_t left_ns; (left_ns = deadline_ns - NowNs()) > 0;) {
    const int ready = poll(&wait, 1, static_cast<int>(left_ns / 1'000'000) + 1);
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
  return false;
}

Answer Converse(int fd, int64_t holder, const Question& question, int64_t deadline_ns) {
  const sockaddr_un address = AddressOf(holder);
  if (connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return Answer::kAllowed;
  if (send(fd, &question, sizeof question, MSG_NOSIGNAL) != sizeof question) return Answer::kAllowed;
  if (!AwaitInput(fd, deadline_ns)) return Answer::kSilence;
  Answer answer;
  return recv(fd, &answer, 1, 0) == 1 ? answer : Answer::kAllowed;
}

}  // namespace

int64_t NowNs() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000LL + now.tv_nsec;
}

// Each question has a connection of its own, so the job keeps no descriptor that it could close or inherit.
Answer AskHolder(int64_t holder, const Question& question, int64_t deadline_ns) {
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0) return Answer::kAllowed;
  const Answer answer = Converse(fd, holder, question, deadline_ns);
  close(fd);
  return answer;
}

}  // namespace vramkit::limit

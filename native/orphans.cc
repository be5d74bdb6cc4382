#include "orphans.h"

#ifdef __linux__

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace vramkit {

Napi::Value AdoptOrphans(const Napi::CallbackInfo& info) {
  const bool listsChildren = access("/proc/thread-self/children", R_OK) == 0;
  return Napi::Boolean::New(info.Env(), listsChildren && prctl(PR_SET_CHILD_SUBREAPER, 1L, 0L, 0L, 0L) == 0);
}

Napi::Value Collect(const Napi::CallbackInfo& info) {
  const pid_t pid = info[0].As<Napi::Number>().Int32Value();
  return Napi::Boolean::New(info.Env(), pid > 0 && waitpid(pid, nullptr, WNOHANG) == pid);
}

void CloseOnExec(const Napi::CallbackInfo& info) { fcntl(info[0].As<Napi::Number>().Int32Value(), F_SETFD, FD_CLOEXEC); }

}  // namespace vramkit

#endif

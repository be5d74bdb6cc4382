// Kernel locks on Node's file descriptors. A lock belongs to the open file: it is shared with a child that inherits
// the descriptor, and ends when the last holder closes it or dies.
#pragma once

#include <napi.h>

namespace vramkit {

// tryLock(fd, exclusive): false if someone else holds it. Never blocks.
Napi::Value TryLock(const Napi::CallbackInfo& info);

// unlock(fd): for every process that shares the open file.
void Unlock(const Napi::CallbackInfo& info);

}  // namespace vramkit

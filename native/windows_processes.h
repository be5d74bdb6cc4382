// What Linux offers through /proc and inherited descriptors, and Windows only through its API.
#pragma once

#ifdef _WIN32
#include <napi.h>

#include "win32.h"

namespace vramkit {

// listParents(): [pid, parent's pid] for every process.
Napi::Value ListParents(const Napi::CallbackInfo& info);

// endChildrenWithUs(): whatever this process starts from now on, at any depth, ends when it does.
void EndChildrenWithUs(const Napi::CallbackInfo& info);

}  // namespace vramkit
#endif

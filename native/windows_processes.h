// What Linux offers through /proc and inherited descriptors, and Windows only through its API. lib/native.ts says what
// each function does.
#pragma once

#ifdef _WIN32
#include <napi.h>

namespace vramkit {

// The object that JavaScript knows as `addon.windows`.
Napi::Object WindowsProcessFunctions(Napi::Env env);

}  // namespace vramkit
#endif

// A real allocation, by which `vramkit doctor` learns whether a limit holds. Linux only.
#pragma once

#include <napi.h>

namespace vramkit {

Napi::Value AllocateWithCuda(const Napi::CallbackInfo& info);

}  // namespace vramkit

// A limited job's count, as JavaScript sees it. Linux only. lib/native.ts has the types.
#pragma once

#include <napi.h>

namespace vramkit {

void SetCountLimit(const Napi::CallbackInfo& info);
void SetCountGuard(const Napi::CallbackInfo& info);
Napi::Value ReadCount(const Napi::CallbackInfo& info);

}  // namespace vramkit

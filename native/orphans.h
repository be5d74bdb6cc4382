// Linux only: keeping a job's orphans in our own tree.
#pragma once

#include <napi.h>

namespace vramkit {

// adoptOrphans(): false if the kernel refuses, or would not tell us who our children are.
Napi::Value AdoptOrphans(const Napi::CallbackInfo& info);

// collect(pid): true if that child had ended, and is now gone. Never blocks.
Napi::Value Collect(const Napi::CallbackInfo& info);

}  // namespace vramkit

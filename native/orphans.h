// Linux only: what `run` needs in order to stand between a caller and its job.
#pragma once

#include <napi.h>

namespace vramkit {

// adoptOrphans(): false if the kernel refuses, or would not tell us who our children are.
Napi::Value AdoptOrphans(const Napi::CallbackInfo& info);

// collect(pid): true if that child had ended, and is now gone. Never blocks.
Napi::Value Collect(const Napi::CallbackInfo& info);

// closeOnExec(fd): no child inherits that descriptor unless it is given it.
void CloseOnExec(const Napi::CallbackInfo& info);

}  // namespace vramkit

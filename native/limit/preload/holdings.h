// What this process holds on each card. Any thread may call these, and none keeps a lock when it returns.
#pragma once

#include "../card_limit.h"
#include "objects.h"

namespace vramkit::limit::holdings {

// Whether this process belongs to a job that is limited, guarded or only counted.
bool IsCounted();
// Whether it has a fixed limit. Call IsCounted first.
bool IsLimited();

// A parent as it was before a call to the driver.
struct Parent {
  Object object;
  CardLimit* limit;  // null if the count cannot be joined just now
};

Parent FindParent(nvidia::Handle client, nvidia::Handle handle);

void AddCard(nvidia::Handle client, nvidia::Handle handle, unsigned instance);
void AddSubdevice(nvidia::Handle client, nvidia::Handle parent, nvidia::Handle handle);
// For memory that has been settled in the parent's limit.
void AddMemory(const Parent& parent, nvidia::Handle handle, int64_t bytes);

// Take this before asking the driver to free: once it has, another thread may get the same handle for a new object.
uint64_t LastSerial();
// Removes an object or a client, with all under it, unless they were added after `last_serial`.
void Remove(nvidia::Handle client, nvidia::Handle handle, uint64_t last_serial);

}  // namespace vramkit::limit::holdings

#include "holdings.h"

#include <pthread.h>

// What glibc's pthread_atfork calls. musl has no such symbol, and would refuse to start a program whose preloaded
// library needs one. A weak reference is null there, which is enough, since NVIDIA's libraries need glibc.
extern "C" __attribute__((weak, visibility("default"))) int __register_atfork(void (*)(), void (*)(), void (*)(), void*);

namespace vramkit::limit::holdings {

namespace {

// On an H200, the card's used memory stays this much above the sum of a process's allocations.
constexpr int64_t kProcessOverheadBytes = 8 << 20;

// None of these has a constructor or a destructor to run: the driver is called before main() and during exit().
Settings settings;
std::atomic<bool> settings_read;
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
Objects objects;
CardLimit limits[kMostCards];
unsigned latest_card;
std::atomic<uint64_t> last_serial_given;

void LockMutex() { pthread_mutex_lock(&mutex); }
void UnlockMutex() { pthread_mutex_unlock(&mutex); }

// The memory stays its parent's. What the child takes goes into slots of its own.
void StartAsChild() {
  objects.RemoveIf([](const Object& object) { return object.bytes > 0; });
  for (CardLimit& limit : limits) limit.Forget();
  UnlockMutex();
}

struct Lock {
  Lock() { LockMutex(); }
  ~Lock() { UnlockMutex(); }
};

// At load, because a program may clear its environment before it turns to the GPU. Another library's constructor
// can get to the driver even sooner.
__attribute__((constructor)) void ReadSettings() {
  if (settings_read) return;
  const Lock lock;
  if (settings_read) return;
  settings.ReadEnvironment(false);
  // Not left for later: a fork that began before the handlers were known would not wait for the mutex.
  if (settings.count > 0 && __register_atfork) __register_atfork(LockMutex, UnlockMutex, StartAsChild, nullptr);
  settings_read = true;
}

void Release(const Object& object) {
  if (object.bytes > 0) limits[object.card].Release(object.bytes);
}

void RemoveLocked(nvidia::Handle client, nvidia::Handle handle, uint64_t last_serial) {
  const Object* found = objects.Find(client, handle);
  if (found ? found->serial > last_serial : handle != client) return;
  if (found && found->bytes > 0) {
    Release(*found);
    return objects.Remove(found);
  }
  objects.RemoveIf([&](const Object& object) {
    const bool under = handle == client || object.handle == handle || object.parent == handle || object.card_handle == handle;
    // What was added meanwhile under the old card goes with it; a client's handle may already be a new client's.
    const bool goes = object.client == client && under && (found || object.serial <= last_serial);
    if (goes) Release(object);
    return goes;
  });
}

void AddLocked(Object object) {
  // The driver has given this handle anew, so whatever had it is gone.
  RemoveLocked(object.client, object.handle, UINT64_MAX);
  object.serial = ++last_serial_given;
  // If this fails, the memory stays counted until the process ends.
  objects.Add(object);
}

// A card that we never saw made, such as a duplicate of another client's, is taken for the last that we did.
Object FindOrAssume(nvidia::Handle client, nvidia::Handle handle) {
  const Object* found = objects.Find(client, handle);
  return found ? *found : Object{0, client, handle, client, handle, latest_card, 0};
}

}  // namespace

bool IsCounted() {
  ReadSettings();
  return settings.count > 0;
}

bool IsLimited() { return settings.HasLimit(); }

Parent FindParent(nvidia::Handle client, nvidia::Handle handle) {
  const Lock lock;
  Object parent = FindOrAssume(client, handle);
  if (parent.serial == 0 && handle != client) {
    AddLocked(parent);
    parent = FindOrAssume(client, handle);
  }
  CardLimit& limit = limits[parent.card];
  return {parent, limit.Join(settings, parent.card, kProcessOverheadBytes) ? &limit : nullptr};
}

void AddCard(nvidia::Handle client, nvidia::Handle handle, unsigned instance) {
  const Lock lock;
  latest_card = instance % kMostCards;
  AddLocked({0, client, handle, client, handle, latest_card, 0});
}

void AddSubdevice(nvidia::Handle client, nvidia::Handle parent, nvidia::Handle handle) {
  const Lock lock;
  AddLocked({0, client, handle, parent, parent, FindOrAssume(client, parent).card, 0});
}

void AddMemory(const Parent& parent, nvidia::Handle handle, int64_t bytes) {
  const Lock lock;
  const Object& before = parent.object;
  const Object memory{0, before.client, handle, before.handle, before.card_handle, before.card, bytes};
  // Another thread may have freed the parent since, and this with it.
  if (FindOrAssume(before.client, before.handle).serial == before.serial) AddLocked(memory);
  else Release(memory);
}

uint64_t LastSerial() { return last_serial_given; }

void Remove(nvidia::Handle client, nvidia::Handle handle, uint64_t last_serial) {
  const Lock lock;
  RemoveLocked(client, handle, last_serial);
}

}  // namespace vramkit::limit::holdings

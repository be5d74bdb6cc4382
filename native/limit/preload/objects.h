// The driver's objects that this process has made and that matter to a limit: cards, their subdevices, and memory.
// A hash table of our own, since the library may need nothing but libc.
#pragma once

#include <cstddef>

#include "nvidia_abi.h"

namespace vramkit::limit {

struct Object {
  uint64_t serial;  // rises with each object, since handles are used again. 0: no object
  nvidia::Handle client, handle, parent;
  nvidia::Handle card_handle;  // of the card that it is, or descends from
  unsigned card;
  int64_t bytes;  // 0 unless it is memory
};

class Objects {
 public:
  const Object* Find(nvidia::Handle client, nvidia::Handle handle) const;
  // Its handle must not be in use. False when memory runs out.
  bool Add(const Object& object);
  void Remove(const Object* object);

  template <typename Test>
  void RemoveIf(Test test) {
    // A removal can move a later object into the same place.
    for (size_t at = 0; at < capacity_; at++) {
      while (table_[at].serial != 0 && test(table_[at])) Remove(&table_[at]);
    }
  }

 private:
  size_t HomeOf(nvidia::Handle client, nvidia::Handle handle) const;
  size_t After(size_t at) const { return (at + 1) & (capacity_ - 1); }
  bool Grow();

  Object* table_ = nullptr;
  size_t capacity_ = 0;  // a power of two
  size_t count_ = 0;
};

}  // namespace vramkit::limit

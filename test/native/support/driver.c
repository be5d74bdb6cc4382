// A one-card NVML with the oddities of real drivers, chosen by -D. It shares no declaration with the addon.
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef unsigned long long u64;
#define MIB (1ULL << 20)

#ifndef START
#define START 0
#endif
#ifndef CARDS
#define CARDS 1
#endif
#ifndef VERSION
#define VERSION "535.54.03"
#endif
#ifndef NAME
#define NAME "Test card"
#endif
#ifndef PROCESSES
#define PROCESSES 3
#endif
#ifndef USED
#define USED (1000 * MIB)
#endif

// OVERRUNS and RACES are no driver's: they show that a sanitizer is at work.
// ANCIENT has no suffix on any symbol; OLD has none on the memory and process calls.
#ifdef ANCIENT
#define OLD
#define V2(symbol) symbol
#else
#define V2(symbol) symbol##_v2
#endif

int V2(nvmlInit)(void) {
#ifdef BANNER
  puts("WARNING: this is the stub");
#endif
  return START;
}

int V2(nvmlDeviceGetCount)(unsigned* count) { return *count = CARDS, 0; }
int V2(nvmlDeviceGetHandleByIndex)(unsigned index, long* card) { return *card = index + 1, 0; }

static int memory_status(long device) {
#ifdef MIG
  return device == 1 || device == 105 ? 4 : 0;
#else
  return 0;
#endif
}

int nvmlDeviceGetMemoryInfo(long device, u64* memory) {
  memory[0] = 8192 * MIB, memory[1] = 7000 * MIB, memory[2] = 192 * MIB + USED;
  return memory_status(device);
}

// BARE ends here.
#ifndef BARE

int nvmlShutdown(void) { return 0; }
int nvmlSystemGetDriverVersion(char* text, unsigned size) { return snprintf(text, size, VERSION), 0; }
int nvmlSystemGetCudaDriverVersion(int* version) { return *version = 12020, 0; }
int nvmlDeviceGetUUID(long device, char* text, unsigned size) { return snprintf(text, size, "GPU-%ld", device), 0; }

// A name as long as the buffer has no terminator.
int nvmlDeviceGetName(long device, char* text, unsigned size) { return strncpy(text, NAME, size), 0; }

int nvmlSystemGetProcessName(unsigned pid, char* text, unsigned size) {
  return pid == 102 ? 6 : (snprintf(text, size, "job \"%u\"", pid), 0);
}

// The old struct ends sooner, and holds a four-digit domain.
int nvmlDeviceGetPciInfo_v2(long device, char* pci) {
  const unsigned address[] = {0, 0x3b, 0};
  strcpy(pci, "0000:3B:00.0");
  memcpy(pci + 16, address, sizeof address);
  return 0;
}

// Lists pids from `first` on, each holding as many MiB, in entries of `size` bytes.
static int list(unsigned* count, char* entries, size_t size, unsigned first, unsigned listed) {
  const unsigned room = *count;
  *count = listed;
  if (listed > room) return 7;
  memset(entries, 0xee, listed * size);
  for (unsigned i = 0; i < listed; i++) {
    *(unsigned*)(entries + i * size) = first + i;
    *(u64*)(entries + i * size + 8) = (first + i) * MIB;
  }
  return 0;
}

#ifndef ONLY_V3
int nvmlDeviceGetComputeRunningProcesses(long device, unsigned* count, char* entries) {
  return list(count, entries, 16, 100, PROCESSES);
}
#endif

#ifndef OLD

// As without libcuda.
int nvmlSystemGetCudaDriverVersion_v2(int* version) { return 12; }

int nvmlDeviceGetMemoryInfo_v2(long device, u64* memory) {
#ifdef MEMORY_V2_STATUS
  return MEMORY_V2_STATUS;
#endif
  if (*(unsigned*)memory != 0x02000028) return 25;
  memory[1] = 8192 * MIB, memory[2] = 192 * MIB, memory[3] = 7000 * MIB, memory[4] = USED;
#ifdef ZEROS
  memset(memory + 1, 0, 32);
#endif
  return memory_status(device);
}

#ifdef MODE
int nvmlDeviceGetComputeMode(long card, int* mode) { return *mode = MODE, 0; }
#endif

#ifdef FIELD
// Knows the one field FIELD. An entry is 10 words: the id, at 7 the status, and at 8 a value that leaves 9 as it finds it.
int nvmlDeviceGetFieldValues(long card, int count, unsigned* fields) {
  for (; count--; fields += 10) fields[7] = fields[0] == FIELD ? 0 : 3, fields[8] = VALUE, fields[9] = 0xee;
  return 0;
}
#endif

#ifdef TEMPERATURE_STATUS
int nvmlDeviceGetTemperature(long card, int sensor, unsigned* celsius) { return TEMPERATURE_STATUS; }
#endif

#ifdef RACES
static void* scribble(void* entries) { return snprintf(entries, 16, "%d", getpid()), NULL; }
#endif

#ifndef ONLY_V3
int nvmlDeviceGetComputeRunningProcesses_v2(long device, unsigned* count, char* entries) {
#if defined(LIST_STATUS)
  return LIST_STATUS;
#elif defined(OVERRUNS)
  return list(count, entries, 64, 100, *count);
#elif defined(RACES)
  // Leaves a thread behind that writes to the caller's buffer.
  pthread_t thread;
  pthread_create(&thread, NULL, scribble, entries);
  usleep(200000);
  return *count = 1, 0;
#elif defined(GROWS)
  // Each of the first GROWS calls finds the buffer one entry short.
  static unsigned calls, listed;
  if (calls++ < GROWS) listed = *count + 1;
  return list(count, entries, 24, 100, listed);
#else
  return list(count, entries, 24, 100, PROCESSES);
#endif
}
#endif

int nvmlDeviceGetComputeRunningProcesses_v3(long device, unsigned* count, char* entries) {
#if defined(LIST_STATUS) && !defined(V3_WORKS)
  return LIST_STATUS;
#elif defined(EARLY_535)
  return list(count, entries, 32, 100, PROCESSES);
#else
  return list(count, entries, 24, 100, PROCESSES);
#endif
}

#ifdef THREE_LISTS
int nvmlDeviceGetGraphicsRunningProcesses_v2(long device, unsigned* count, char* entries) {
  return list(count, entries, 24, 102, 2);
}

int nvmlDeviceGetMPSComputeRunningProcesses_v2(long device, unsigned* count, char* entries) {
  return list(count, entries, 24, 104, 1);
}
#endif

#ifdef MIG
// MIG is a mask of the slices that exist. Slices 0 and 2 are compute instances of one GPU instance.
int nvmlDeviceGetMigMode(long card, unsigned* current, unsigned* pending) { return *current = 1, *pending = 0, 0; }
int nvmlDeviceGetMaxMigDeviceCount(long card, unsigned* count) { return *count = 7, 0; }
int nvmlDeviceGetGpuInstanceId(long slice, unsigned* id) { return *id = slice <= 102 ? 1 : 9, 0; }
int nvmlDeviceGetComputeInstanceId(long slice, unsigned* id) { return *id = slice <= 102 ? slice - 100 : 0, 0; }

int nvmlDeviceGetMigDeviceHandleByIndex(long card, unsigned index, long* slice) {
  return MIG >> index & 1 ? (*slice = 100 + index, 0) : 6;
}
#endif

#endif  // OLD
#endif  // BARE

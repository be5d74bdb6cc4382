// Stands in for pdh.dll and gdi32.dll, since wine has no GPU counters. PDH's types come from MinGW's own header.
//
// The file that COUNTERS_FILE names has a status in hex for the opening, and then an instance's name and bytes on each
// line. The opening waits until that file exists.
#include <windows.h>

#include <pdh.h>
#include <pdhmsg.h>
#include <stdio.h>

enum { MOST = 32, NAME = 80 };
static wchar_t names[MOST][NAME];
static long long values[MOST];
static DWORD count;

static FILE* open_file(DWORD* status) {
  wchar_t path[1024];
  GetEnvironmentVariableW(L"COUNTERS_FILE", path, 1024);
  FILE* file;
  while (!(file = _wfopen(path, L"r"))) Sleep(10);
  fwscanf(file, L"%lx", status);
  return file;
}

PDH_FUNCTION PdhOpenQueryW(LPCWSTR source, DWORD_PTR user, PDH_HQUERY* query) {
  *query = &count;
  return 0;
}

PDH_FUNCTION PdhAddEnglishCounterW(PDH_HQUERY query, LPCWSTR path, DWORD_PTR user, PDH_HCOUNTER* counter) {
  if (wcscmp(path, L"\\GPU Process Memory(*)\\Local Usage") != 0) return PDH_CSTATUS_NO_COUNTER;
  DWORD status;
  fclose(open_file(&status));
  *counter = values;
  return status;
}

PDH_FUNCTION PdhCollectQueryData(PDH_HQUERY query) {
  if (query != &count) return PDH_INVALID_HANDLE;
  DWORD status;
  FILE* file = open_file(&status);
  for (count = 0; count < MOST && fwscanf(file, L"%79ls %lld", names[count], &values[count]) == 2;) count++;
  fclose(file);
  return count ? 0 : PDH_NO_DATA;
}

// As in PDH, the names follow the items in the caller's buffer. A negative value stands for data that is not valid.
PDH_FUNCTION PdhGetFormattedCounterArrayW(PDH_HCOUNTER counter, DWORD format, LPDWORD size, LPDWORD found,
                                          PPDH_FMT_COUNTERVALUE_ITEM_W items) {
  if (counter != values || format != PDH_FMT_LARGE) return PDH_INVALID_ARGUMENT;
  const DWORD room = *size;
  *size = count * (sizeof *items + sizeof names[0]);
  *found = count;
  if (room < *size) return PDH_MORE_DATA;
  wchar_t* copies = memcpy(items + count, names, count * sizeof names[0]);
  for (DWORD i = 0; i < count; i++) {
    items[i].szName = copies + i * NAME;
    items[i].FmtValue.CStatus = values[i] < 0 ? PDH_CSTATUS_INVALID_DATA : PDH_CSTATUS_VALID_DATA;
    items[i].FmtValue.largeValue = llabs(values[i]);
  }
  return 0;
}

// The second card, graphics in the processor, a software adapter and the first card. A handle is an index here.
static const struct {
  LUID id;
  UINT address[3];
} adapters[] = {{{0xB2, 0}, {2, 0, 0}}, {{0xC3, 0}, {0, 2, 0}}, {{0xD4, 0}, {~0u, ~0u, ~0u}}, {{0xA1, 1}, {1, 0, 0}}};
enum { ADAPTERS = sizeof adapters / sizeof adapters[0] };

// These read and write at the byte offsets that d3dkmthk.h gives on x64, to check the addon's own structs.
#define AT(type, base, offset) (*(type*)((char*)(base) + (offset)))

LONG D3DKMTEnumAdapters2(void* list) {
  char* entries = AT(char*, list, 8);
  // Asked for the count alone, Windows gives the most that there could be.
  AT(ULONG, list, 0) = entries ? ADAPTERS : 16;
  for (UINT i = 0; entries && i < ADAPTERS; i++) {
    AT(UINT, entries, 20 * i) = i;
    AT(LUID, entries, 20 * i + 4) = adapters[i].id;
  }
  return 0;
}

LONG D3DKMTQueryAdapterInfo(void* question) {
  if (AT(int, question, 4) != 6 || AT(UINT, question, 16) != 12) return STATUS_INVALID_PARAMETER;
  memcpy(AT(void*, question, 8), adapters[AT(UINT, question, 0)].address, 12);
  return 0;
}

LONG D3DKMTCloseAdapter(void* handle) { return 0; }

// Node-API for the Windows prebuild. An import library would tie the addon to a host named node.exe, which Electron is
// not, and node-gyp's delayed loading needs MSVC. So the import table is ours, filled from whatever loaded us.
#include <windows.h>

extern "C" {
#define IMPORT(name) FARPROC __imp_##name = GetProcAddress(GetModuleHandleW(nullptr), #name);
#include "node_api_functions.inc"
}

// A program built with AddressSanitizer refuses to start if any library is preloaded ahead of the sanitizer's. The
// sanitizer reads its defaults from this function, so the check is off even in a job that sets ASAN_OPTIONS itself.
// A program that defines the function hides this one, so lib/limit/environment.ts also sets that variable.
// The check guards the sanitizer's hold on malloc and its like, and this library replaces none of those.
extern "C" __attribute__((visibility("default"), no_sanitize_address)) const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}

// A program that never touches a GPU. It calls ioctl and forks. With an argument, it then reads memory that it has freed.
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef SANITIZER_DEFAULTS
const char* __asan_default_options(void) { return SANITIZER_DEFAULTS; }
#endif

int main(int count, char** words) {
  int ends[2], waiting = -1;
  if (pipe(ends) != 0) return 1;
  if (fork() == 0) _exit(write(ends[1], "abc", 3) != 3);
  wait(NULL);
  ioctl(ends[0], FIONREAD, &waiting);
  printf("%d bytes wait\n", waiting);
  fflush(stdout);
  if (count == 1) return 0;

  char* volatile freed = malloc(1);
  free(freed);
  return *freed;
}

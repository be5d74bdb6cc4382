// crowd SECONDS [BYTES]: keeps 32 processes allocating, freeing, forking and being killed, over kernel-driver.c. It keeps
// books of its own on the driver's side, and prints the most that the card ever lost, and how much went on.
// With BYTES, it goes on past SECONDS until it has held more than that and has been refused. A busy machine needs longer.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { WORKERS = 32, THREADS = 2, ACCOUNTS = 512, HANDLES = 16, KEPT = 3, FIRST_HANDLE = 100, CLIENT = 1, CARD = 2 };
#define OVERHEAD (8 << 20)
#define MOST_EXTRA_SECONDS 90

extern void (*driver_on_take)(uint32_t*, uint64_t);
extern void (*driver_on_free)(uint32_t);

static struct {
  pthread_mutex_t mutex;
  uint64_t lost, most_lost, taken, refused, forked;
  struct account {
    pid_t pid;
    uint64_t held, blocks[HANDLES];
  } accounts[ACCOUNTS];
}* books;

// Nobody sleeps on the mutex: a waiter that is killed just as it is woken would take the wake-up with it.
static void lock_books(void) {
  while (pthread_mutex_trylock(&books->mutex) != 0) usleep(100);
}

static struct account* account_of(pid_t pid) {
  struct account* unused = NULL;
  for (struct account* account = books->accounts; account < books->accounts + ACCOUNTS; account++) {
    if (account->pid == pid) return account;
    if (!account->pid && !unused) unused = account;
  }
  unused->pid = pid;
  return unused;
}

static void set_held(struct account* account, uint64_t held) {
  books->lost += (held ? held + OVERHEAD : 0) - (account->held ? account->held + OVERHEAD : 0);
  if (books->lost > books->most_lost) books->most_lost = books->lost;
  account->held = held;
}

static void close_account(pid_t pid) {
  struct account* account = account_of(pid);
  set_held(account, 0);
  memset(account, 0, sizeof *account);
}

// It hands out the lowest free handle, so that one thread often gets the handle that another has just freed.
static void on_take(uint32_t* handle, uint64_t bytes) {
  lock_books();
  struct account* account = account_of(getpid());
  int at = 0;
  while (account->blocks[at]) at++;
  account->blocks[at] = bytes;
  *handle = FIRST_HANDLE + at;
  set_held(account, account->held + bytes);
  books->taken++;
  pthread_mutex_unlock(&books->mutex);
  sched_yield();
}

static void on_free(uint32_t handle) {
  lock_books();
  struct account* account = account_of(getpid());
  set_held(account, account->held - account->blocks[handle - FIRST_HANDLE]);
  account->blocks[handle - FIRST_HANDLE] = 0;
  pthread_mutex_unlock(&books->mutex);
  sched_yield();
}

// The handle, or 0.
static uint32_t take(unsigned* seed) {
  uint64_t parameters[16] = {[8] = 1 + rand_r(seed) % (96 << 20)};
  uint32_t call[12] __attribute__((aligned(8))) = {CLIENT, CARD, 0, 0x40};
  void* pointer = parameters;
  memcpy(call + 4, &pointer, sizeof pointer);
  if (ioctl(-1, 0xc030462b, call) != 0) abort();
  if (call[10] != 0) __atomic_add_fetch(&books->refused, 1, __ATOMIC_RELAXED);
  return call[10] == 0 ? call[2] : 0;
}

static void fork_a_child(unsigned* seed) {
  const pid_t child = fork();
  if (child != 0) return (void)waitpid(child, NULL, 0);
  __atomic_add_fetch(&books->forked, 1, __ATOMIC_RELAXED);
  take(seed);
  take(seed);
  lock_books();
  close_account(getpid());
  pthread_mutex_unlock(&books->mutex);
  if (rand_r(seed) % 2) execle("/bin/true", "true", NULL, (char*[]){NULL});
  _exit(0);
}

static void* work(void* may_fork) {
  unsigned seed = getpid() * 2 + (may_fork != NULL);
  for (uint32_t kept[KEPT] = {0};;) {
    uint32_t* handle = &kept[rand_r(&seed) % KEPT];
    if (*handle) ioctl(-1, 0xc0104629, (uint32_t[]){CLIENT, CARD, *handle, 0});
    *handle = rand_r(&seed) % 3 ? take(&seed) : 0;
    if (may_fork && rand_r(&seed) % 20 == 0) fork_a_child(&seed);
    usleep(rand_r(&seed) % 4000);
  }
}

static pid_t start_worker(void) {
  const pid_t pid = fork();
  if (pid != 0) return pid;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  ioctl(-1, 0xc030462b, (uint64_t[6]){CLIENT | (uint64_t)CLIENT << 32, CARD | 0x80ULL << 32});
  pthread_t thread;
  for (int more = 1; more < THREADS; more++) pthread_create(&thread, NULL, work, NULL);
  work("may fork");
  return 0;
}

// Under the books' mutex, which the worker so never dies with. It dies wherever else it happens to be.
static void kill_worker(pid_t pid) {
  int status;
  lock_books();
  kill(pid, SIGKILL);
  waitpid(pid, &status, 0);
  close_account(pid);
  pthread_mutex_unlock(&books->mutex);
  if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL) exit(1);
}

static int has_filled(uint64_t bytes) {
  lock_books();
  const int filled = books->most_lost > bytes && __atomic_load_n(&books->refused, __ATOMIC_RELAXED) > 0;
  pthread_mutex_unlock(&books->mutex);
  return filled;
}

int main(int count, char** words) {
  books = mmap(NULL, sizeof *books, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pthread_mutexattr_t shared;
  pthread_mutexattr_init(&shared);
  pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(&books->mutex, &shared);
  driver_on_take = on_take;
  driver_on_free = on_free;
  prctl(PR_SET_CHILD_SUBREAPER, 1);

  pid_t workers[WORKERS];
  for (int at = 0; at < WORKERS; at++) workers[at] = start_worker();
  unsigned killed = 0;
  const time_t end = time(NULL) + atoi(words[1]);
  const time_t latest_end = count > 2 ? end + MOST_EXTRA_SECONDS : end;
  const uint64_t full = count > 2 ? strtoull(words[2], NULL, 10) : 0;
  for (; time(NULL) < (has_filled(full) ? end : latest_end) || killed < 50; killed++) {
    usleep(rand() % 20000);
    const int at = rand() % WORKERS;
    kill_worker(workers[at]);
    workers[at] = start_worker();
  }
  for (int at = 0; at < WORKERS; at++) kill_worker(workers[at]);
  while (wait(NULL) > 0) continue;
  printf("{\"mostLostBytes\":%lu,\"taken\":%lu,\"refused\":%lu,\"forked\":%lu,\"killed\":%u}\n", books->most_lost,
         books->taken, books->refused, books->forked, killed);
}

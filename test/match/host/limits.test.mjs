import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { cpuQuotas, ramAllowed } from '../../../lib/match/host/cgroup';
import { idleCpusBetween } from '../../../lib/match/host/idle-cpus';
import { scratch } from '../../support/scratch.mjs';

/** A file system with this /proc/self/cgroup, and these files under /sys/fs/cgroup. */
function system(membership, files) {
  const root = scratch();
  for (const [file, text] of Object.entries({ '../../../proc/self/cgroup': membership, ...files })) {
    const path = join(root, 'sys/fs/cgroup', file);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, `${text}\n`);
  }
  return root;
}

const DOCKER_V1 = '5:memory:/docker/3f1\n3:cpuset:/other\n2:cpu,cpuacct:/docker/3f1\n0::/';

test.each([
  ['no control groups', '', {}, Infinity],
  ['no limit', '0::/', { 'memory.max': 'max', 'memory.current': 300 }, Infinity],
  ['a limit', '0::/', { 'memory.max': 1000, 'memory.current': 300 }, 700],
  ['a group past its limit', '0::/', { 'memory.max': 1000, 'memory.current': 1100 }, 0],
  [
    'page cache on both lists',
    '0::/',
    { 'memory.max': 1000, 'memory.current': 900, 'memory.stat': 'inactive_file 500\nactive_file 100' },
    700,
  ],
  [
    'page cache that is not on the disk yet, and shared memory',
    '0::/',
    {
      'memory.max': 1000,
      'memory.current': 900,
      'memory.stat': 'file 800\nshmem 200\nfile_dirty 40\nfile_writeback 10\ninactive_file 100\nactive_file 500',
    },
    650,
  ],
  ['memory.high alone', '0::/', { 'memory.max': 'max', 'memory.high': 800, 'memory.current': 300 }, 500],
  ['memory.high below the limit', '0::/', { 'memory.max': 1000, 'memory.high': 800, 'memory.current': 300 }, 500],
  ['memory.high above the limit', '0::/', { 'memory.max': 1000, 'memory.high': 2000, 'memory.current': 300 }, 700],
  [
    'a tighter limit on the pod',
    '0::/pod/app',
    { 'pod/app/memory.max': 800, 'pod/app/memory.current': 100, 'pod/memory.max': 1000, 'pod/memory.current': 750 },
    250,
  ],
  [
    "version 1, told the host's path",
    DOCKER_V1,
    {
      'memory/memory.limit_in_bytes': 1000,
      'memory/memory.usage_in_bytes': 900,
      'memory/memory.stat': 'inactive_file 1\ntotal_inactive_file 200\ntotal_active_file 400\ntotal_dirty 50',
    },
    650,
  ],
])('the RAM left with %s', (_, membership, files, bytes) => {
  expect(ramAllowed(system(membership, files)).freeBytes).toBe(bytes);
});

test('the total RAM is the lowest limit, though another group has less left', () => {
  const files = { 'pod/app/memory.high': 800, 'pod/memory.max': 1000, 'pod/memory.current': 750 };
  expect(ramAllowed(system('0::/pod/app', files))).toEqual({ totalBytes: 800, freeBytes: 250 });
  expect(ramAllowed(system('0::/', { 'memory.max': 'max' })).totalBytes).toBe(Infinity);
});

test.each([
  ['no quota', '0::/', { 'cpu.max': 'max 100000' }, []],
  ['a quota', '0::/a', { 'a/cpu.max': '150000 100000', 'a/cpu.stat': 'usage_usec 7000' }, [{ cpus: 1.5, usedMs: 7 }]],
  ['a quota above our group', '0::/a/b', { 'a/cpu.max': '50000 100000' }, [{ cpus: 0.5, usedMs: 0 }]],
  ['no quota in version 1', DOCKER_V1, { 'cpu/cpu.cfs_quota_us': -1, 'cpu/cpu.cfs_period_us': 100000 }, []],
  [
    'a quota in version 1',
    DOCKER_V1,
    { 'cpu/cpu.cfs_quota_us': 200000, 'cpu/cpu.cfs_period_us': 100000, 'cpuacct/cpuacct.usage': 9e6 },
    [{ cpus: 2, usedMs: 9 }],
  ],
])('the CPU quotas with %s', (_, membership, files, quotas) => {
  expect(cpuQuotas(system(membership, files))).toMatchObject(quotas);
});

const quota = (usedMs) => [{ folder: 'a', cpus: 2, usedMs }];

test.each([
  ['an idle host', { idleMs: 1600 }, 16],
  ['a host that is three quarters busy', { busyMs: 1200, idleMs: 400 }, 4],
  ['a process pinned to 2 cores', { idleMs: 1600, allowedCores: 2 }, 2],
  ['a quota of 2, with half a CPU in use', { idleMs: 1600, quotas: quota(1050) }, 1.5],
  ['a quota that is overdrawn', { idleMs: 1600, quotas: quota(1300) }, 0],
  ['an unused quota on a full host', { busyMs: 1600, quotas: quota(1000) }, 0],
  ['a system that counts no ticks', { allowedCores: 3 }, 3],
])('the idle CPUs of %s', (_, change, idle) => {
  const before = { atMs: 0, cores: 16, allowedCores: 16, busyMs: 0, idleMs: 0, quotas: quota(1000) };
  expect(idleCpusBetween(before, { ...before, atMs: 100, quotas: [], ...change })).toBe(idle);
});

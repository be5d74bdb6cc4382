// What Linux control groups allow this process. Node's own figures count the page cache as used, and see neither the
// limit of a group above ours nor, on Node 20, a CPU quota.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

/** A limit on CPU time, and the time that its group has used since it began. */
export interface CpuQuota {
  folder: string;
  cpus: number;
  usedMs: number;
}

/** A file that is not there is a limit that is not set: it reads as NaN, and so does `max`. */
function read(folder: string, file: string): string {
  try {
    return readFileSync(join(folder, file), 'utf8');
  } catch {
    return '';
  }
}

const numberIn = (folder: string, file: string) => Number.parseFloat(read(folder, file));
const statIn = (stat: string, key: string) => Number(new RegExp(`^${key} (\\d+)`, 'm').exec(stat)?.[1] ?? 0);

/**
 * The paths of our group and of each above it, under a version 1 controller or, for '', under version 2. A container
 * may be told a path that only the host can see: its own group is then the last one, the root of the mount.
 */
function groups(root: string, controller: string): string[] {
  for (const line of read(root, 'proc/self/cgroup').split('\n')) {
    const [, controllers, path = ''] = /^\d+:([^:]*):(.*)/.exec(line) ?? [];
    if (!controllers?.split(',').includes(controller)) continue;
    const segments = path.split('/').filter(Boolean);
    return [...segments.map((_, index) => segments.slice(0, index + 1).join('/')).reverse(), ''];
  }
  return [];
}

const folderOf = (root: string, controller: string, group: string) => join(root, 'sys/fs/cgroup', controller, group);

// A group that passes `memory.high` is throttled, so that is a limit too. The kernel gives up page cache from both of
// its lists, but a page that has changed must reach the disk first.
const MEMORY_FILES = [
  {
    controller: '',
    limits: ['memory.max', 'memory.high'],
    used: 'memory.current',
    cache: ['inactive_file', 'active_file'],
    unwritten: ['file_dirty', 'file_writeback'],
  },
  {
    controller: 'memory',
    limits: ['memory.limit_in_bytes'],
    used: 'memory.usage_in_bytes',
    cache: ['total_inactive_file', 'total_active_file'],
    unwritten: ['total_dirty', 'total_writeback'],
  },
];

const least = (figures: number[]) => Math.min(...figures.filter(Number.isFinite));

/** The lowest limit on RAM, and the least that any limit leaves, with clean page cache as free. `Infinity` if none is set. */
export function ramAllowed(root = '/'): { totalBytes: number; freeBytes: number } {
  const each = MEMORY_FILES.flatMap(({ controller, limits, used, cache, unwritten }) =>
    groups(root, controller).map((group) => {
      const folder = folderOf(root, controller, group);
      const stat = read(folder, 'memory.stat');
      const bytesOf = (keys: string[]) => keys.reduce((sum, key) => sum + statIn(stat, key), 0);
      const cleanBytes = Math.max(0, bytesOf(cache) - bytesOf(unwritten));
      const usedBytes = Math.max(0, (numberIn(folder, used) || 0) - cleanBytes);
      const totalBytes = least(limits.map((file) => numberIn(folder, file)));
      return { totalBytes, freeBytes: Math.max(0, totalBytes - usedBytes) };
    }),
  );
  return {
    totalBytes: least(each.map(({ totalBytes }) => totalBytes)),
    freeBytes: least(each.map(({ freeBytes }) => freeBytes)),
  };
}

/** Every quota that applies to this process. */
export function cpuQuotas(root = '/'): CpuQuota[] {
  const version2 = groups(root, '').map((group) => {
    const folder = folderOf(root, '', group);
    const [quota, period] = read(folder, 'cpu.max').split(' ');
    return {
      folder,
      cpus: Number(quota) / Number(period),
      usedMs: statIn(read(folder, 'cpu.stat'), 'usage_usec') / 1e3,
    };
  });
  const version1 = groups(root, 'cpu').map((group) => {
    const folder = folderOf(root, 'cpu', group);
    const cpus = numberIn(folder, 'cpu.cfs_quota_us') / numberIn(folder, 'cpu.cfs_period_us');
    return { folder, cpus, usedMs: (numberIn(folderOf(root, 'cpuacct', group), 'cpuacct.usage') || 0) / 1e6 };
  });
  return [...version2, ...version1].filter(({ cpus }) => cpus > 0);
}

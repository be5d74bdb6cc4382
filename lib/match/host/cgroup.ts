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
const statIn = (folder: string, file: string, key: string) =>
  Number(new RegExp(`^${key} (\\d+)`, 'm').exec(read(folder, file))?.[1] ?? 0);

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

const MEMORY_FILES = [
  { controller: '', limit: 'memory.max', used: 'memory.current', cache: 'inactive_file' },
  { controller: 'memory', limit: 'memory.limit_in_bytes', used: 'memory.usage_in_bytes', cache: 'total_inactive_file' },
];

/** The RAM left under the tightest limit, with cold page cache counted as free; `Infinity` when there is no limit. */
export function ramLeftBytes(root = '/'): number {
  const left = MEMORY_FILES.flatMap(({ controller, limit, used, cache }) =>
    groups(root, controller).map((group) => {
      const folder = folderOf(root, controller, group);
      const usedBytes = (numberIn(folder, used) || 0) - statIn(folder, 'memory.stat', cache);
      return numberIn(folder, limit) - Math.max(0, usedBytes);
    }),
  );
  return Math.max(0, Math.min(...left.filter(Number.isFinite)));
}

/** Every quota that applies to this process. */
export function cpuQuotas(root = '/'): CpuQuota[] {
  const version2 = groups(root, '').map((group) => {
    const folder = folderOf(root, '', group);
    const [quota, period] = read(folder, 'cpu.max').split(' ');
    return { folder, cpus: Number(quota) / Number(period), usedMs: statIn(folder, 'cpu.stat', 'usage_usec') / 1e3 };
  });
  const version1 = groups(root, 'cpu').map((group) => {
    const folder = folderOf(root, 'cpu', group);
    const cpus = numberIn(folder, 'cpu.cfs_quota_us') / numberIn(folder, 'cpu.cfs_period_us');
    return { folder, cpus, usedMs: (numberIn(folderOf(root, 'cpuacct', group), 'cpuacct.usage') || 0) / 1e6 };
  });
  return [...version2, ...version1].filter(({ cpus }) => cpus > 0);
}

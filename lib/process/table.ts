// The host's processes, as far as this one can see them.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { codeOf } from '../errors';
import { native } from '../native';

/** A process, named so that a later one with the same pid cannot pass for it. */
export interface ProcessId {
  pid: number;
  /** In clock ticks since boot, or on Windows in microseconds since 1970. Null where the system does not say. */
  startTicks: number | null;
}

export interface ProcessInfo extends ProcessId {
  parent: number;
  group: number | null;
  /** It has ended, and its parent has not collected it yet. */
  zombie: boolean;
}

/** One look at the processes. Null stands for one that is gone or hidden; any other failure throws. */
export interface ProcessTable {
  info(pid: number): ProcessInfo | null;
  pids(): number[];
  /** A variable of the environment that it was started with. Another user's is hidden. */
  variable(pid: number, name: string): string | null;
  /** Its own PID namespace, and its pid there. Another user's is hidden. */
  inner(pid: number): { pidNamespace: string; pid: number } | null;
}

// The kernel gives the host's own PID namespace this fixed number.
const HOST_NAMESPACE = 'pid:[4026531836]';
const NO_PARENT = -1;
const GONE_OR_HIDDEN = ['ENOENT', 'ESRCH', 'EACCES', 'EPERM'];

let namespace: string | undefined;

/** Reads from /proc, which only Linux has. Running out of descriptors must not read as "no such process". */
function orNull<T>(read: () => T): T | null {
  if (process.platform !== 'linux') return null;
  try {
    return read();
  } catch (error) {
    if (GONE_OR_HIDDEN.includes(codeOf(error) ?? '')) return null;
    throw error;
  }
}

// Node reads UTF-8 in one native call, which matters when every process is looked at. Only ASCII fields are used.
const readProc = (path: string) => orNull(() => readFileSync(`/proc/${path}`, 'utf8'));
const readProcLink = (path: string) => orNull(() => readlinkSync(`/proc/${path}`));

/** Pids mean the same to all processes for which this is equal. */
export function pidNamespace(): string {
  namespace ??= readProcLink('self/ns/pid') ?? process.platform;
  return namespace;
}

/** In a container, the driver may list processes by pids that mean nothing here. */
export const isHostNamespace = (name: string) => !name.startsWith('pid:') || name === HOST_NAMESPACE;

function readStat(pid: number): ProcessInfo | null {
  const stat = readProc(`${pid}/stat`);
  if (!stat) return null;
  // The name before these fields can hold spaces and brackets.
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const [parent, group, threads, startTicks] = [1, 2, 17, 19].map((index) => Number(fields[index]));
  // The first thread can end long before the last, which is the one that gives GPU memory back.
  const zombie = fields[0] === 'Z' && (threads as number) <= 1;
  return { pid, parent: parent as number, group: group as number, startTicks: startTicks as number, zombie };
}

function linuxTable(): ProcessTable {
  const known = new Map<number, ProcessInfo | null>();
  return {
    info(pid) {
      if (!known.has(pid)) known.set(pid, readStat(pid));
      return known.get(pid) ?? null;
    },
    pids: () => (orNull(() => readdirSync('/proc')) ?? []).map(Number).filter(Number.isInteger),
    variable(pid, name) {
      const entries = readProc(`${pid}/environ`)?.split('\0');
      return entries?.find((entry) => entry.startsWith(`${name}=`))?.slice(name.length + 1) ?? null;
    },
    inner(pid) {
      const inner = /^NSpid:.*\s(\d+)$/m.exec(readProc(`${pid}/status`) ?? '')?.[1];
      const name = inner && readProcLink(`${pid}/ns/pid`);
      return name ? { pidNamespace: name, pid: Number(inner) } : null;
    },
  };
}

function windowsTable(): ProcessTable {
  const windows = native().addon?.windows;
  let listed: Map<number, number> | undefined;
  const parents = () => (listed ??= new Map(windows?.listParents()));
  const known = new Map<number, ProcessInfo | null>();

  // Windows reuses the pid of a dead parent, so a process is the parent only if it is known to be the older one.
  function parentOf(pid: number, startTicks: number): number {
    const parent = parents().get(pid) ?? NO_PARENT;
    return (info(parent)?.startTicks ?? Infinity) <= startTicks ? parent : NO_PARENT;
  }

  function describe(pid: number): ProcessInfo | null {
    const found = pid === NO_PARENT ? null : windows?.describeProcess(pid);
    if (!found)
      return parents().has(pid) ? { pid, parent: NO_PARENT, group: null, startTicks: null, zombie: false } : null;
    return {
      ...found,
      pid,
      group: null,
      // Listing all processes is slow, and most callers do not ask.
      get parent() {
        return parentOf(pid, found.startTicks);
      },
    };
  }

  function info(pid: number): ProcessInfo | null {
    if (!known.has(pid)) known.set(pid, describe(pid));
    return known.get(pid) ?? null;
  }

  return {
    info,
    pids: () => [...parents().keys()],
    variable: () => null,
    inner: () => null,
  };
}

/** It looks each process up once, so take a new one for each reading. */
export const processTable = (): ProcessTable => (process.platform === 'win32' ? windowsTable() : linuxTable());

/** The file that a process has open under a descriptor. Linux only. */
export const fileAt = (pid: number, fd: number) => readProcLink(`${pid}/fd/${fd}`);

/** All the files that a process has open, by descriptor. Null if they are hidden, as on any system but Linux. */
export function openFiles(pid: number): Map<number, string> | null {
  const descriptors = orNull(() => readdirSync(`/proc/${pid}/fd`))?.map(Number);
  if (!descriptors) return null;
  const files = new Map<number, string>();
  for (const fd of descriptors) {
    const file = fileAt(pid, fd);
    if (file !== null) files.set(fd, file);
  }
  // Root in a container may list another user's descriptors, and read none of them.
  return files.size === 0 && descriptors.length > 0 ? null : files;
}

/** The file that a process runs. Linux only. */
export const programOf = (pid: number) => readProcLink(`${pid}/exe`);

/** Far cheaper than going through all processes. Linux only, and it can miss a child while another one ends. */
export function childrenOf(pid: number): number[] {
  const threads = orNull(() => readdirSync(`/proc/${pid}/task`)) ?? [];
  return threads.flatMap((thread) => readProc(`${pid}/task/${thread}/children`)?.match(/\d+/g)?.map(Number) ?? []);
}

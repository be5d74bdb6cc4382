// Who started whom, as far as this process can see.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { native } from '../native';

export interface ProcessInfo {
  parent: number;
  /** With the pid, this names a process for good. In clock ticks since boot; null where the system does not say. */
  startTicks: number | null;
}

/** Null for a process that is gone or hidden. */
export type Inspect = (pid: number) => ProcessInfo | null;

// The kernel gives the host's own PID namespace this fixed number.
const HOST_NAMESPACE = 'pid:[4026531836]';

let namespace: string | undefined;

/** Pids mean the same to all processes for which this is equal. */
export function pidNamespace(): string {
  try {
    namespace ??= readlinkSync('/proc/self/ns/pid');
  } catch {
    namespace = process.platform;
  }
  return namespace;
}

/** In a container, the driver may list processes by pids that mean nothing here. */
export function inChildPidNamespace(): boolean {
  return pidNamespace().startsWith('pid:') && pidNamespace() !== HOST_NAMESPACE;
}

function inspectLinux(pid: number): ProcessInfo | null {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
    // The name before these fields can hold spaces and brackets.
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    return { parent: Number(fields[1]), startTicks: Number(fields[19]) };
  } catch {
    return null;
  }
}

function windowsParents(): Map<number, number> {
  return new Map(native().addon?.listParents?.());
}

/** Looks processes up, each once: take a new one for each reading. */
export function inspector(): Inspect {
  if (process.platform === 'win32') {
    let parents: Map<number, number> | undefined;
    return (pid) => {
      parents ??= windowsParents();
      const parent = parents.get(pid);
      return parent === undefined ? null : { parent, startTicks: null };
    };
  }
  const known = new Map<number, ProcessInfo | null>();
  return (pid) => {
    if (!known.has(pid)) known.set(pid, inspectLinux(pid));
    return known.get(pid) ?? null;
  };
}

/** A process and then its ancestors, nearest first. Empty if it cannot be seen. */
export function lineage(pid: number, inspect: Inspect): { pid: number; startTicks: number | null }[] {
  const line: { pid: number; startTicks: number | null }[] = [];
  // Windows reuses the pid of a dead parent, so a line can run in a circle.
  for (let info = inspect(pid); info && !line.some((seen) => seen.pid === pid); info = inspect(pid)) {
    line.push({ pid, startTicks: info.startTicks });
    pid = info.parent;
  }
  return line;
}

function allPids(): number[] {
  if (process.platform === 'win32') return [...windowsParents().keys()];
  return process.platform === 'linux' ? readdirSync('/proc').map(Number).filter(Number.isInteger) : [];
}

/** Those of `rootPids` that live, and all their descendants. */
export function processTree(rootPids: number[]): Set<number> {
  const inspect = inspector();
  return new Set(allPids().filter((pid) => lineage(pid, inspect).some((member) => rootPids.includes(member.pid))));
}

/** A process's own PID namespace and its pid there. Null unless it is this user's, or we are root. */
export function innerIdentity(pid: number): { namespace: string; pid: number } | null {
  try {
    const inner = /^NSpid:.*\s(\d+)$/m.exec(readFileSync(`/proc/${pid}/status`, 'latin1'))?.[1];
    return inner ? { namespace: readlinkSync(`/proc/${pid}/ns/pid`), pid: Number(inner) } : null;
  } catch {
    return null;
  }
}

// Who started whom, and who still runs.
import { codeOf } from '../errors';
import { type ProcessId, type ProcessInfo, type ProcessTable, processTable } from './table';

/** A process and then its ancestors, nearest first. Empty if it cannot be seen. */
export function lineage(pid: number, table: ProcessTable): ProcessInfo[] {
  const line: ProcessInfo[] = [];
  // A pid can be reused while the processes are being read, so a line can run in a circle.
  for (let info = table.info(pid); info; info = table.info(info.parent)) {
    if (line.some((seen) => seen.pid === info?.pid)) break;
    line.push(info);
  }
  return line;
}

/** Those of `rootPids` that can be seen, and all their descendants. */
export function processTree(rootPids: number[], table = processTable()): Set<number> {
  const roots = new Set(rootPids);
  return new Set(table.pids().filter((pid) => lineage(pid, table).some((member) => roots.has(member.pid))));
}

/** Never fails: a process that cannot be read is known by its pid alone. */
export function identify(pid: number, table = processTable()): ProcessId {
  try {
    return { pid, startTicks: table.info(pid)?.startTicks ?? null };
  } catch {
    return { pid, startTicks: null };
  }
}

/** Whether the process exists. Another user's does, though it takes no signal from us. */
export function trySignal(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}

export function isRunning({ pid, startTicks }: ProcessId, table = processTable()): boolean {
  const info = table.info(pid);
  // /proc can be set to hide other users' processes, and some systems have none.
  if (!info) return trySignal(pid, 0);
  return !info.zombie && (startTicks === null || startTicks === info.startTicks);
}

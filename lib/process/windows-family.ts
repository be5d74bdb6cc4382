// All the processes of one job on Windows. A job object says who they are: a process joins it at birth if its parent is
// in it, and cannot leave. Windows never updates a parent's pid, so that could not say.
import { type JobHandle, native, type WindowsProcesses } from '../native';
import type { Family } from './family';
import { type ProcessId, processTable } from './table';
import { identify, isRunning, lineage, processTree } from './tree';

interface JobObject {
  handle: JobHandle;
  /** The processes that Windows would not add, such as elevated ones. Each is known by its pid and its start time. */
  refused: ProcessId[];
}

const isSame = (a: ProcessId, b: ProcessId) => a.pid === b.pid && a.startTicks === b.startTicks;

export class WindowsFamily implements Family {
  readonly #windows: WindowsProcesses;
  /** One for the command, or one for each attached process, since those may be in different job objects already. */
  #jobObjects: JobObject[] = [];
  #members: ProcessId[] = [];

  constructor(windows: WindowsProcesses) {
    this.#windows = windows;
  }

  get members(): ProcessId[] {
    return this.#members;
  }

  /** What this process started ends with it, because Windows cannot hand a lease's lock on. An attached stranger runs on. */
  add(root: ProcessId): void {
    if (this.follow().some((member) => isSame(member, root))) return;
    const isOurs = lineage(root.pid, processTable()).some(({ pid }) => pid === process.pid);
    const jobObject = { handle: this.#windows.createJob(isOurs), refused: [] };
    this.#jobObjects.push(jobObject);
    this.#join(jobObject, root);
    this.#gather(jobObject, [root]);
    this.follow();
  }

  follow(): ProcessId[] {
    const table = processTable();
    const members: ProcessId[] = [];
    this.#jobObjects = this.#jobObjects.filter((jobObject) => {
      jobObject.refused = jobObject.refused.filter((member) => isRunning(member, table));
      const pids = this.#pidsOf(jobObject);
      members.push(...pids.map((pid) => identify(pid, table)));
      if (pids.length === 0) this.#windows.closeJob(jobObject.handle);
      return pids.length > 0;
    });
    this.#members = members;
    return members;
  }

  find(): ProcessId[] {
    try {
      for (const each of this.#jobObjects) if (each.refused.length > 0) this.#gather(each, each.refused);
      this.follow();
    } catch {} // While processes cannot be read, those last seen still count.
    return this.#members;
  }

  killAll(): void {
    for (const { handle } of this.#jobObjects) this.#windows.terminateJob(handle);
  }

  letGo(): void {
    for (const { handle } of this.#jobObjects.splice(0)) this.#windows.closeJob(handle);
  }

  #pidsOf({ handle, refused }: JobObject): number[] {
    return [...this.#windows.listJob(handle), ...refused.map(({ pid }) => pid)];
  }

  #join({ handle, refused }: JobObject, member: ProcessId): void {
    if (member.startTicks === null || !this.#windows.addToJob(handle, member.pid, member.startTicks))
      refused.push(member);
  }

  /**
   * Adds what `roots` started while they were outside the job object. Node cannot start a process suspended, so even a
   * new command may have children by now. A child that has just been added may have started another, hence the loop.
   */
  #gather(jobObject: JobObject, roots: ProcessId[]): void {
    const rootPids = roots.filter((root) => isSame(root, identify(root.pid))).map(({ pid }) => pid);
    const seen = new Set([process.pid, ...rootPids]);
    for (let isDone = false; !isDone; ) {
      const table = processTable();
      const tree = [...processTree(rootPids, table)];
      for (const pid of this.#pidsOf(jobObject)) seen.add(pid);
      const newcomers = tree.filter((pid) => !seen.has(pid));
      for (const pid of newcomers) {
        seen.add(pid);
        this.#join(jobObject, identify(pid, table));
      }
      isDone = newcomers.length === 0;
    }
  }
}

/**
 * Windows only: all that this process starts from now on ends when it does. That also covers the instant between a
 * command's start and its joining its own job object. Returns whether this is so.
 */
export function endChildrenWithUs(): boolean {
  const windows = native().addon?.windows;
  const { pid, startTicks } = identify(process.pid);
  return windows !== undefined && startTicks !== null && windows.addToJob(windows.createJob(true), pid, startTicks);
}

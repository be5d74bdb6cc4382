// All the processes of one job, however they were started.
import { native } from '../native';
import { childrenOf, fileAt, type ProcessId, type ProcessTable, processTable } from './table';
import { identify, isRunning, processTree } from './tree';
import { WindowsFamily } from './windows-family';

/** Ways to know a member whose parent has gone. */
export interface FamilyMarks {
  /** A variable that members inherit. */
  variable?: { name: string; value: string };
  /** A descriptor that members inherit, and the end of its file's name. */
  file?: { fd: number; name: string };
  /** The orphans that this process has adopted. They stand for all others, so no mark is looked for. */
  adopted?: () => number[];
}

/** What a supervisor needs to know of its job's processes. */
export interface Family extends Pick<ProcessFamily, 'members' | 'add' | 'follow' | 'find'> {
  /** Kills them all in one step, where the system can. */
  killAll?(): void;
  /** Gives up those that remain, and leaves them running. */
  letGo?(): void;
}

/** Windows needs no marks. */
export function newFamily(marks?: FamilyMarks): Family {
  const windows = process.platform === 'win32' && native().addon?.windows;
  return windows ? new WindowsFamily(windows) : new ProcessFamily([], marks);
}

/** Some processes, their descendants, and whoever carries their marks. A member stays one when its parent ends. */
export class ProcessFamily {
  readonly #marks: FamilyMarks;
  #members: ProcessId[] = [];
  /** No process that started before this can have inherited a mark. */
  #firstTicks = Infinity;

  constructor(roots: ProcessId[], marks: FamilyMarks = {}) {
    this.#marks = marks;
    for (const root of roots) this.add(root);
  }

  /** As of the last look. */
  get members(): ProcessId[] {
    return this.#members;
  }

  add(root: ProcessId): void {
    this.#members = [...this.#members, root];
    this.#firstTicks = Math.min(this.#firstTicks, root.startTicks ?? 0);
  }

  /** A cheap look, to be taken often: it notes the members' children while their parents can still vouch for them. */
  follow(): ProcessId[] {
    const table = processTable();
    const pids = new Set(this.#known(table));
    for (const pid of pids) for (const child of childrenOf(pid)) pids.add(child);
    return this.#keep(pids, table);
  }

  /** A thorough look. It never fails: while processes cannot be read, those last seen still count. */
  find(): ProcessId[] {
    try {
      // A process that forks and ends during one pass can slip through it, but its child is there for the next.
      for (let pass = 0; pass < 2 && this.#search().length === 0; pass++);
    } catch {}
    return this.#members;
  }

  #search(): ProcessId[] {
    const table = processTable();
    const marked = this.#marks.adopted ? [] : table.pids().filter((pid) => this.#isMarked(pid, table));
    const roots = [...this.#known(table), ...marked];
    return this.#keep(new Set(roots.length > 0 ? [...roots, ...processTree(roots, table)] : []), table);
  }

  #known(table: ProcessTable): number[] {
    const running = this.#members.filter((member) => isRunning(member, table)).map(({ pid }) => pid);
    return [...running, ...(this.#marks.adopted?.() ?? [])];
  }

  #isMarked(pid: number, table: ProcessTable): boolean {
    const { variable, file } = this.#marks;
    if (!(variable || file) || pid === process.pid) return false;
    if ((table.info(pid)?.startTicks ?? -1) < this.#firstTicks) return false;
    if (variable && table.variable(pid, variable.name) === variable.value) return true;
    return file !== undefined && fileAt(pid, file.fd)?.endsWith(file.name) === true;
  }

  #keep(pids: Set<number>, table: ProcessTable): ProcessId[] {
    pids.delete(process.pid);
    this.#members = [...pids].map((pid) => identify(pid, table)).filter((member) => isRunning(member, table));
    return this.#members;
  }
}

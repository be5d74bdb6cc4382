// The one place that signals a job's processes, whatever the reason for stopping them.
import type { ChildProcess } from 'node:child_process';
import { type Clock, systemClock } from './clock';
import { type Family, type FamilyMarks, newFamily } from './family';
import { ignoresSignal } from './ignored-signals';
import type { ProcessId } from './table';
import { identify, isRunning, trySignal } from './tree';

const CHECK_MS = 20;
/** A process in the driver's hands can take seconds to die of SIGKILL, and is then checked less and less often. */
const LONGEST_KILL_PAUSE_MS = 1000;
const MOST_ROOTS = 1000;

/**
 * `cancelled`: its owner asked for it. `preempted`: a job of higher priority needs its memory. `outgrown`: `enforce`
 * found it past its size. `out-of-time`: it has run for as long as it may. `command-ended`: the command has gone, and
 * the rest of the job must follow it.
 */
export type StopReason = 'cancelled' | 'preempted' | 'outgrown' | 'out-of-time' | 'command-ended';

export interface Stop {
  reason: StopReason;
  /** The time from the polite signal to SIGKILL. */
  graceMs: number;
  /** The polite signal. Default: SIGTERM, which also goes to any process that is set to ignore this one. */
  signal?: NodeJS.Signals;
  /** Chooses the processes that get the polite signal. Default: all of them. */
  tells?(pid: number): boolean;
  /** Whether a process has had the polite signal from someone else, and must not hear it twice. */
  hasHad?(pid: number): boolean;
}

/** What another process needs to know in order to take over from a supervisor. */
export interface SupervisorState {
  /** The command, or the processes that were attached. All others are their descendants. */
  roots: ProcessId[];
  members: ProcessId[];
  /** When the grace of a stop ends, by the clock. Null if there is no such moment. */
  killAtMs: number | null;
}

interface SupervisorOptions {
  marks?: FamilyMarks;
  clock?: Clock;
  onChange?(state: SupervisorState): void;
}

export class Supervisor {
  /** Why the job was first stopped. Undefined until it is. */
  reason: StopReason | undefined;
  readonly clock: Clock;
  readonly #family: Family;
  readonly #onChange: SupervisorOptions['onChange'];
  readonly #told = new Set<number>();
  #roots: ProcessId[] = [];
  #command: { child: ChildProcess; kill: ChildProcess['kill'] } | undefined;
  #killAtMs = Infinity;
  #stopped: Promise<void> | undefined;

  constructor({ marks, clock = systemClock, onChange }: SupervisorOptions = {}) {
    this.clock = clock;
    this.#family = newFamily(marks);
    this.#onChange = onChange;
  }

  /** The job's processes, as of the last look. */
  get members(): ProcessId[] {
    return this.#family.members;
  }

  /** Makes a process and its descendants part of the job. */
  add(root: ProcessId): void {
    this.#roots = [...this.#roots, root].slice(-MOST_ROOTS);
    this.addMember(root);
  }

  /** As `add`, for a process that the job started itself. */
  addMember(member: ProcessId): void {
    this.#family.add(member);
    this.#changed();
  }

  /** As `add`, for a child of this process. It is signalled through its handle, so that Node knows how it ended. */
  addCommand(child: ChildProcess): void {
    this.#command = { child, kill: child.kill.bind(child) };
    this.add(identify(child.pid as number));
  }

  /** False once all that remains of the job is what its command, or its attached processes, left behind. */
  hasRoot(): boolean {
    return this.#roots.some((root) => isRunning(root));
  }

  /** A cheap look, to be taken often. It can miss a process whose parent has gone, but never all of them. */
  follow(): ProcessId[] {
    try {
      if (this.#family.follow().length === 0) this.#family.find();
    } catch {} // While processes cannot be read, those last seen still count.
    this.#changed();
    return this.members;
  }

  /** A thorough look. */
  find(): ProcessId[] {
    this.#family.find();
    this.#changed();
    return this.members;
  }

  /** Sends a signal to the command alone. That is no stop, and starts no grace. False if the command has ended. */
  signalCommand(signal: NodeJS.Signals | number): boolean {
    return this.#command?.kill(signal) ?? false;
  }

  /** Continues the job's processes. One that is suspended hears no signal but SIGKILL until then. */
  resume(): void {
    for (const { pid } of this.find()) trySignal(pid, 'SIGCONT');
  }

  /**
   * Sends the polite signal, and SIGKILL to all that remain when the grace ends. Resolves once the last process is gone.
   * A second stop tells only those that the first did not. It can end the grace sooner, and never later.
   */
  stop({ reason, graceMs, signal = 'SIGTERM', tells = () => true, hasHad }: Stop): Promise<void> {
    this.reason ??= reason;
    this.#killAtMs = Math.min(this.#killAtMs, this.clock.now() + graceMs);
    for (const { pid } of this.find()) {
      if (!tells(pid) || this.#told.has(pid)) continue;
      // A shell starts its background jobs with SIGINT ignored.
      if (ignoresSignal(pid, signal)) this.#tell(pid, 'SIGTERM');
      else if (!hasHad?.(pid)) this.#tell(pid, signal);
    }
    this.resume();
    this.#stopped ??= this.#finishStop();
    return this.#stopped;
  }

  /** Resolves once no process is left, or after `timeoutMs`, with those that are. */
  async gone(timeoutMs: number): Promise<ProcessId[]> {
    const dueAtMs = this.clock.now() + timeoutMs;
    await this.#waitUntil(() => dueAtMs);
    return this.find();
  }

  /** Any processes that remain are no longer the job's. On Windows that closes their job object. */
  letGo(): void {
    this.#family.letGo?.();
  }

  #tell(pid: number, signal: NodeJS.Signals): void {
    this.#told.add(pid);
    if (pid !== this.#command?.child.pid) return void trySignal(pid, signal);
    // Node reports a command that we may not signal, such as sudo, by an event that throws if nobody listens.
    const ignore = () => {};
    this.#command.child.on('error', ignore);
    this.#command.kill(signal);
    this.#command.child.off('error', ignore);
  }

  async #finishStop(): Promise<void> {
    await this.#waitUntil(() => this.#killAtMs);
    for (let pauseMs = 1; this.find().length > 0; pauseMs = Math.min(2 * pauseMs, LONGEST_KILL_PAUSE_MS)) {
      this.#family.killAll?.();
      for (const { pid } of this.members) trySignal(pid, 'SIGKILL');
      await this.clock.sleep(pauseMs);
    }
  }

  /** Waits while any process is left, but not past a moment that may move meanwhile. */
  async #waitUntil(dueAtMs: () => number): Promise<void> {
    for (let pauseMs = 1; this.clock.now() < dueAtMs() && this.follow().length > 0; pauseMs *= 2)
      await this.clock.sleep(Math.min(pauseMs, CHECK_MS));
  }

  #changed(): void {
    const killAtMs = this.#killAtMs === Infinity ? null : this.#killAtMs;
    this.#onChange?.({ roots: this.#roots, members: this.members, killAtMs });
  }
}

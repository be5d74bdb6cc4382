// One start of a job's command, from the moment that it runs until its lease ends.
import type { ChildProcess } from 'node:child_process';
import { type HeldLease, hasGpuOpen, type LeasedProcess, type LeaseEnd } from '../leases/index';
import {
  type ProcessId,
  type Reached,
  SIGNAL_SPREAD_MS,
  type Stop,
  type Supervisor,
  statusOfSignal,
} from '../process/index';
import { cancellingSignal, endingSignal, mayBeCaught, type SentSignal, signalForTheRest } from './cancellation';
import { endingOutcome, type JobRecorder, OUR_FAILURE, TIMED_OUT } from './record';
import type { TryEnd } from './types';

export const DEFAULT_GRACE_MS = 10_000;
/** Helpers such as Python's resource tracker outlive their command by a moment, and are not left behind. */
const LINGER_MS = 500;

const REACHED_NOBODY: Promise<Reached> = Promise.resolve(() => false);

export interface EndingRules {
  /** However the command ends, its other processes are stopped. That suits a server whose workers serve only it. */
  leavesNothing?: boolean;
  /** If it runs out of its reservation it is started again, and must then not wait for its own processes. */
  willRetry?: boolean;
}

export class RunningJob {
  readonly child: LeasedProcess;
  /** Resolves when the lease has ended, or when it goes on only for processes that the command left behind. */
  readonly ended: Promise<TryEnd>;
  /** Resolves if its pool is closed while it runs. That stops nothing. */
  readonly poolClosed: Promise<void>;
  readonly #held: HeldLease;
  readonly #supervisor: Supervisor;
  readonly #recorder: JobRecorder;
  readonly #rules: EndingRules;
  #sent: SentSignal[] = [];
  /** When it was preempted, or else when its command exited. */
  #endedAtMs: number | undefined;
  #wasStopped = false;
  #settle: ((end: TryEnd) => void) | undefined;

  constructor(child: ChildProcess, held: HeldLease, recorder: JobRecorder, rules: EndingRules) {
    this.#held = held;
    this.#supervisor = held.keepProcesses().supervisor;
    this.#recorder = recorder;
    this.#rules = rules;
    this.ended = new Promise((resolve) => {
      this.#settle = resolve;
    });
    this.poolClosed = new Promise((resolve) => {
      held.onPoolClosed = resolve;
    });
    held.beforeRelease = (end) => this.#finish(end, []);
    held.attachCommand(child);
    child.kill = (signal = 'SIGTERM') => this.#onKill(signal);
    this.child = Object.assign(child, { lease: held.lease });
    child.once('exit', () => void this.#onExit());
  }

  /** As `lease.ended`, but it does not keep this process alive for processes that were left behind. */
  get leaseEnded(): Promise<LeaseEnd> {
    return this.#held.follow();
  }

  /** It has been told to end, so it must not be started again. */
  get isCancelled(): boolean {
    return this.#wasStopped || this.#cancellingSignal !== undefined;
  }

  /** Stops all the job's processes. Resolves once they are gone. */
  stop(signal?: NodeJS.Signals, reason: 'cancelled' | 'out-of-time' = 'cancelled'): Promise<void> {
    this.#wasStopped = true;
    return this.#stop({ reason, signal });
  }

  /**
   * Ends the job for one of higher priority. The command alone is told first, since it may need its workers to save.
   * False if the job is ending already.
   */
  preempt(graceMs: number): boolean {
    if (this.#hasExited || this.#supervisor.reason) return false;
    this.#endedAtMs = this.#supervisor.clock.now();
    this.#sent = this.#sent.filter(({ signal }) => !mayBeCaught(signal));
    void this.#stop({ reason: 'preempted', graceMs, tells: (pid) => pid === this.child.pid });
    return true;
  }

  /**
   * Hands on a signal that `reached` may show the job to have had already. While the command lives, it alone hears
   * the signal, and may take its time. One that is `harmless` cancels nothing.
   */
  async handOn(signal: NodeJS.Signals, reached: Promise<Reached>, harmless = false): Promise<void> {
    const isEnding = !harmless && this.#note(signal, reached);
    const hasHad = await reached;
    if (!hasHad(this.child.pid as number)) this.#supervisor.signalCommand(signal);
    if (isEnding) this.#makeHeard(signal);
  }

  get #hasExited(): boolean {
    return this.child.exitCode !== null || this.child.signalCode !== null;
  }

  /** Null while the command runs. */
  get #status(): number | null {
    return this.child.signalCode ? statusOfSignal(this.child.signalCode) : this.child.exitCode;
  }

  get #cancellingSignal(): SentSignal | undefined {
    return cancellingSignal(this.#sent, this.child, this.#endedAtMs ?? this.#supervisor.clock.now());
  }

  /** The first reason for a stop is the job's outcome, whatever status the command then exits with. */
  get #wasInterrupted(): boolean {
    const { reason } = this.#supervisor;
    if (reason === 'outgrown') return false;
    return (reason !== undefined && reason !== 'command-ended') || this.#cancellingSignal !== undefined;
  }

  /** Stands in for `child.kill`. */
  #onKill(signal: NodeJS.Signals | number): boolean {
    const wasSent = this.#supervisor.signalCommand(signal);
    const ending = endingSignal(signal);
    if (ending && this.#note(ending, REACHED_NOBODY)) this.#makeHeard(ending);
    return wasSent || (ending !== undefined && this.#hasExited && this.#held.entry !== undefined);
  }

  /** A request to end must reach a job that is suspended, and one whose command has gone. */
  #makeHeard(signal: NodeJS.Signals): void {
    if (this.#hasExited) void this.#stopTheRest(signal);
    else this.#supervisor.resume();
  }

  /** Returns whether the signal asks the job to end. */
  #note(signal: NodeJS.Signals, reached: Promise<Reached>): boolean {
    if (!endingSignal(signal)) return false;
    this.#sent.push({ signal, reached, atMs: this.#supervisor.clock.now() });
    return true;
  }

  #stop({ graceMs = this.#held.grant.graceMs, ...stop }: Partial<Stop> & Pick<Stop, 'reason'>): Promise<void> {
    return this.#supervisor.stop({ ...stop, graceMs: graceMs ?? DEFAULT_GRACE_MS });
  }

  /** For a job whose command has ended. No process hears a signal twice, and a grace that has begun keeps its length. */
  async #stopTheRest(signal: NodeJS.Signals): Promise<void> {
    if (!this.#held.entry) return;
    const hasHad = await (this.#sent.findLast((sent) => sent.signal === signal)?.reached ?? REACHED_NOBODY);
    const { reason } = this.#supervisor;
    const graceMs = signal === 'SIGKILL' ? 0 : reason ? Infinity : undefined;
    // After a stop that told all, a new process is likely to be part of the job's tidying up.
    const wereAllTold = reason !== undefined && reason !== 'preempted';
    await this.#stop({ reason: 'command-ended', signal, graceMs, tells: () => !wereAllTold, hasHad });
  }

  async #onExit(): Promise<void> {
    const held = this.#held;
    const supervisor = this.#supervisor;
    this.#endedAtMs ??= supervisor.clock.now();
    // Where there is nothing to wait for, the lease has ended before the caller hears of the exit.
    if (!held.entry || supervisor.find().length === 0) return held.release([]);

    // The command can die of a signal to its whole group before we have heard that signal ourselves.
    if (!supervisor.reason) await supervisor.clock.sleep(SIGNAL_SPREAD_MS);
    const signal = signalForTheRest(this.child, this.#cancellingSignal);
    if (signal || supervisor.reason || this.#mustLeaveNothing()) await this.#stopTheRest(signal ?? 'SIGTERM');
    else await supervisor.gone(LINGER_MS);
    // A stop may have begun meanwhile.
    const survivors = await supervisor.gone(supervisor.reason ? Infinity : 0);
    if (survivors.length === 0 || !held.entry) return held.release([]);
    this.#finish(held.summary(), survivors);
    held.goOnFor(survivors);
  }

  #mustLeaveNothing(): boolean {
    const { leavesNothing = false, willRetry = false } = this.#rules;
    const outcome = endingOutcome({ end: this.#held.summary(), status: this.#status, interrupted: false });
    return leavesNothing || (willRetry && outcome === 'out-of-reservation');
  }

  /** Only the first call counts. */
  #finish(end: LeaseEnd, leftBehind: ProcessId[]): void {
    const settle = this.#settle;
    if (!settle) return;
    this.#settle = undefined;
    const { reason } = this.#supervisor;
    const status = reason === 'out-of-time' ? TIMED_OUT : this.#status;
    const ending = { end, status, interrupted: this.#wasInterrupted };
    const record = this.#recorder.save(this.#held, { ...ending, goesOn: leftBehind.some(hasGpuOpen) });
    const wasHandedOn = this.#sent.some(({ signal }) => signal === this.child.signalCode);
    const isOurDoing = wasHandedOn || (reason !== undefined && reason !== 'command-ended');
    settle({
      record,
      end,
      reservedBytes: this.#held.lease.vramBytes,
      status: record.status ?? OUR_FAILURE,
      diedOf: isOurDoing ? null : this.child.signalCode,
      cancelled: this.isCancelled,
      stoppedFor: reason,
      leftBehind,
    });
  }
}

// A running command with the processes that it starts: how it is stopped, and what a signal to it means for the rest.
import type { ChildProcess } from 'node:child_process';
import {
  catchesSignal,
  type ProcessId,
  type Reached,
  SIGNAL_SPREAD_MS,
  type Stop,
  type Supervisor,
  statusOfSignal,
} from '../process/index';
import { cancellingSignal, endingSignal, mayBeCaught, type SentSignal, signalForTheRest } from './cancellation';

export const DEFAULT_GRACE_MS = 10_000;
/** Helpers such as Python's resource tracker outlive their command by a moment, and are not left behind. */
const LINGER_MS = 500;

const REACHED_NOBODY: Promise<Reached> = Promise.resolve(() => false);

interface StopSettings {
  graceMs: number | undefined;
  /** The polite signal of a stop that its owner asks for. Default: SIGTERM. */
  killSignal: NodeJS.Signals | undefined;
}

export class Command {
  readonly child: ChildProcess;
  readonly supervisor: Supervisor;
  readonly #settings: StopSettings;
  #sent: SentSignal[] = [];
  /** When it was preempted, or else when it exited. */
  #endedAtMs: number | undefined;
  #wasStopped = false;
  #isDisowned = false;

  /** `supervisor` must have been given the child already. */
  constructor(child: ChildProcess, supervisor: Supervisor, settings: StopSettings) {
    this.child = child;
    this.supervisor = supervisor;
    this.#settings = settings;
    child.kill = (signal = 'SIGTERM') => this.#onKill(signal);
    child.once('exit', () => {
      this.#endedAtMs ??= supervisor.clock.now();
    });
  }

  get hasExited(): boolean {
    return this.status !== null;
  }

  /** Its exit status, or 128 plus the number of its signal. Null while it runs. */
  get status(): number | null {
    return this.child.signalCode ? statusOfSignal(this.child.signalCode) : this.child.exitCode;
  }

  /** It has been told to end, so it must not be started again. */
  get isCancelled(): boolean {
    return this.#wasStopped || this.#cancellingSignal !== undefined;
  }

  /** The first reason for a stop is the job's outcome, whatever status the command then exits with. */
  get wasInterrupted(): boolean {
    return this.supervisor.reason !== 'outgrown' && (this.#wasStoppedRunning || this.#cancellingSignal !== undefined);
  }

  /** The signal that it died of, unless that came through us. */
  get diedOf(): NodeJS.Signals | null {
    const { signalCode } = this.child;
    return this.#wasStoppedRunning || this.#sent.some(({ signal }) => signal === signalCode) ? null : signalCode;
  }

  /** Stops it and all its processes. Resolves once they are gone. */
  async stop(reason: 'cancelled' | 'out-of-time' = 'cancelled'): Promise<void> {
    if (this.hasExited && this.#isDisowned) return;
    this.#wasStopped = true;
    await this.#stop({ reason, signal: this.#settings.killSignal });
  }

  /**
   * Stops it for a job of higher priority. The command alone is told first, since it may need its workers to save.
   * False if it is ending already.
   */
  preempt(graceMs: number): boolean {
    if (this.hasExited || this.supervisor.reason) return false;
    this.#endedAtMs = this.supervisor.clock.now();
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
    const pid = this.child.pid as number;
    // A harmless signal goes only to a handler. It would kill `nohup` in the moment before that begins to ignore it.
    if (!hasHad(pid) && (!harmless || catchesSignal(pid, signal))) this.supervisor.signalCommand(signal);
    if (isEnding) this.#makeHeard(signal);
  }

  /**
   * For a command that has exited and left processes. Stops them if it was ended, or if `mustLeaveNothing`, and
   * otherwise gives them a moment. Resolves with those that remain.
   */
  async settleTheRest(mustLeaveNothing = false): Promise<ProcessId[]> {
    const { supervisor } = this;
    // The command can die of a signal to its whole group before we have heard that signal ourselves.
    if (!supervisor.reason) await supervisor.clock.sleep(SIGNAL_SPREAD_MS);
    const signal = signalForTheRest(this.child, this.#cancellingSignal);
    if (signal || supervisor.reason || mustLeaveNothing) await this.#stopTheRest(signal ?? 'SIGTERM');
    else await supervisor.gone(LINGER_MS);
    // A stop may have begun meanwhile.
    return supervisor.gone(supervisor.reason ? Infinity : 0);
  }

  /** Its lease has ended, so the processes that outlive the command are no longer ours to stop. */
  disown(): void {
    this.#isDisowned = true;
  }

  get #wasStoppedRunning(): boolean {
    const { reason } = this.supervisor;
    return reason !== undefined && reason !== 'command-ended';
  }

  get #cancellingSignal(): SentSignal | undefined {
    return cancellingSignal(this.#sent, this.child, this.#endedAtMs ?? this.supervisor.clock.now());
  }

  /** Stands in for `child.kill`. */
  #onKill(signal: NodeJS.Signals | number): boolean {
    const wasSent = this.supervisor.signalCommand(signal);
    const ending = endingSignal(signal);
    if (ending && this.#note(ending, REACHED_NOBODY)) this.#makeHeard(ending);
    const stopsTheRest = ending !== undefined && !this.#isDisowned && this.supervisor.members.length > 0;
    return wasSent || (this.hasExited && stopsTheRest);
  }

  /** A request to end must reach a job that is suspended, and one whose command has gone. */
  #makeHeard(signal: NodeJS.Signals): void {
    if (this.hasExited) void this.#stopTheRest(signal);
    else this.supervisor.resume();
  }

  /** Returns whether the signal asks the job to end. */
  #note(signal: NodeJS.Signals, reached: Promise<Reached>): boolean {
    if (!endingSignal(signal)) return false;
    this.#sent.push({ signal, reached, atMs: this.supervisor.clock.now() });
    return true;
  }

  #stop({ graceMs = this.#settings.graceMs, ...stop }: Partial<Stop> & Pick<Stop, 'reason'>): Promise<void> {
    return this.supervisor.stop({ ...stop, graceMs: graceMs ?? DEFAULT_GRACE_MS });
  }

  /** No process hears a signal twice, and a grace that has begun keeps its length. */
  async #stopTheRest(signal: NodeJS.Signals): Promise<void> {
    if (this.#isDisowned) return;
    const hasHad = await (this.#sent.findLast((sent) => sent.signal === signal)?.reached ?? REACHED_NOBODY);
    const { reason } = this.supervisor;
    const graceMs = signal === 'SIGKILL' ? 0 : reason ? Infinity : undefined;
    // After a stop that told all, a new process is likely to be part of the job's tidying up.
    const wereAllTold = reason !== undefined && reason !== 'preempted';
    await this.#stop({ reason: 'command-ended', signal, graceMs, tells: () => !wereAllTold, hasHad });
  }
}

// One start of a job's command under a lease of its own, which ends when the job does.
import type { ChildProcess } from 'node:child_process';
import { type HeldLease, hasGpuOpen, type LeasedProcess, type LeaseEnd } from '../leases/index';
import type { ProcessId } from '../process/index';
import { Command } from './command';
import { endingOutcome, type JobRecorder, OUR_FAILURE, TIMED_OUT } from './record';
import type { TryEnd } from './types';

export interface EndingRules {
  /** However the command ends, its other processes are stopped. That suits a server whose workers serve only it. */
  leavesNothing?: boolean;
  /** If it runs out of its reservation it is started again, and must then not wait for its own processes. */
  willRetry?: boolean;
  killSignal?: NodeJS.Signals;
}

export class RunningJob {
  readonly child: LeasedProcess;
  readonly command: Command;
  /** Resolves when the lease has ended, or when it goes on only for processes that the command left behind. */
  readonly ended: Promise<TryEnd>;
  /** Resolves if its pool is closed while it runs. That stops nothing. */
  readonly poolClosed: Promise<void>;
  readonly #held: HeldLease;
  readonly #recorder: JobRecorder;
  readonly #rules: EndingRules;
  #settle: ((end: TryEnd) => void) | undefined;

  constructor(child: ChildProcess, held: HeldLease, recorder: JobRecorder, rules: EndingRules) {
    this.#held = held;
    this.#recorder = recorder;
    this.#rules = rules;
    this.ended = new Promise((resolve) => {
      this.#settle = resolve;
    });
    this.poolClosed = new Promise((resolve) => {
      held.onPoolClosed = resolve;
    });
    held.attachCommand(child);
    const { supervisor } = held.keepProcesses();
    this.command = new Command(child, supervisor, { graceMs: held.grant.graceMs, killSignal: rules.killSignal });
    held.commands.add(this.command);
    held.beforeRelease = (end) => {
      this.command.disown();
      this.#finish(end, []);
    };
    this.child = Object.assign(child, { lease: held.lease });
    child.once('exit', () => void this.#onExit());
  }

  async #onExit(): Promise<void> {
    const held = this.#held;
    // Where there is nothing to wait for, the lease has ended before the caller hears of the exit.
    if (!held.entry || this.command.supervisor.find().length === 0) return held.release([]);
    const survivors = await this.command.settleTheRest(this.#mustLeaveNothing());
    if (survivors.length === 0 || !held.entry) return held.release([]);
    this.#finish(held.summary(), survivors);
    held.keepForSurvivors(survivors);
  }

  #mustLeaveNothing(): boolean {
    const { leavesNothing = false, willRetry = false } = this.#rules;
    const outcome = endingOutcome({ end: this.#held.summary(), status: this.command.status, interrupted: false });
    return leavesNothing || (willRetry && outcome === 'out-of-reservation');
  }

  /** Only the first call counts. */
  #finish(end: LeaseEnd, leftBehind: ProcessId[]): void {
    const settle = this.#settle;
    if (!settle) return;
    this.#settle = undefined;
    const { command } = this;
    const { reason } = command.supervisor;
    const ending = {
      end,
      status: reason === 'out-of-time' ? TIMED_OUT : command.status,
      interrupted: command.wasInterrupted,
    };
    const record = this.#recorder.save(this.#held, { ...ending, goesOn: leftBehind.some(hasGpuOpen) });
    this.#held.outcome = record.outcome;
    settle({
      record,
      end,
      reservedBytes: this.#held.lease.vramBytes,
      status: record.status ?? OUR_FAILURE,
      diedOf: command.diedOf,
      cancelled: command.isCancelled,
      stoppedFor: reason,
      leftBehind,
    });
  }
}

// The processes of one lease's job. A supervisor tracks and stops them, and a keeper process (see keeper.ts) takes over
// if this process exits first.
import { messageOf, type Warning } from '../../errors';
import { LONGEST_TIMER_MS } from '../../options/duration';
import type { Probe } from '../../probe/types';
import { type FamilyMarks, Supervisor, type SupervisorState } from '../../process/index';
import { Keeper, type KeeperTask } from './keeper';
import { awaitJobEnd } from './left-behind';
import { marksOf } from './marks';

export interface KeeperOptions {
  adopted?: FamilyMarks['adopted'];
  /**
   * If this is set and the holder dies, the keeper stops the job with this grace, instead of waiting for the job to
   * end.
   */
  stopGraceMs?: number;
  /**
   * Delays the keeper's start. Until then, the lease stays alive through the file lock that the command has inherited.
   */
  keeperDelayMs?: number;
}

interface Context {
  probe: Probe;
  warn(warning: Warning): void;
}

export class JobProcesses {
  readonly supervisor: Supervisor;
  readonly #task: KeeperTask;
  readonly #lockFd: number | undefined;
  readonly #context: Context;
  readonly #closed = new AbortController();
  /** Undefined until a keeper is needed. Null while no keeper should be started. */
  #keeper: Keeper | null | undefined;
  #ended: Promise<unknown> | undefined;
  #keepAlive: NodeJS.Timeout | undefined;

  constructor(leaseId: string, lockFd: number | undefined, context: Context, keeping: KeeperOptions = {}) {
    const { adopted, stopGraceMs, keeperDelayMs } = keeping;
    this.#task = { leaseId, stopGraceMs: stopGraceMs === undefined ? null : Math.min(stopGraceMs, Number.MAX_VALUE) };
    this.#lockFd = lockFd;
    this.#context = context;
    this.supervisor = new Supervisor({
      marks: { ...marksOf(leaseId), adopted },
      onChange: (state) => this.#tellKeeper(state),
    });
    if (keeperDelayMs) void this.#delayKeeper(keeperDelayMs);
    // Start this job's keeper before its command. Otherwise a holder that is killed in between would leave the job
    // running.
    if (stopGraceMs !== undefined) this.#tellKeeper({ roots: [], members: [], killAtMs: null });
  }

  /** Resolves when the job has ended, by the rule in left-behind.ts. Never rejects. */
  awaitEnd(): Promise<unknown> {
    this.#ended ??= awaitJobEnd(this.supervisor, () => this.#context.probe, this.#closed.signal);
    return this.#ended;
  }

  /**
   * Keeps this process alive until `awaitEnd` resolves. Without this call, the process may exit and let the keeper
   * wait.
   */
  keepAlive(): void {
    if (this.#ended && !this.#closed.signal.aborted) this.#keepAlive ??= setInterval(() => {}, LONGEST_TIMER_MS);
  }

  close(): void {
    this.#closed.abort();
    clearInterval(this.#keepAlive);
    this.supervisor.letGo();
    this.#keeper?.dismiss();
    this.#keeper = null;
  }

  async #delayKeeper(delayMs: number): Promise<void> {
    this.#keeper = null;
    await this.supervisor.clock.sleep(delayMs, { ref: false });
    if (this.#closed.signal.aborted) return;
    this.#keeper = undefined;
    this.supervisor.follow();
  }

  #tellKeeper(state: SupervisorState): void {
    if (this.#keeper === undefined) this.#keeper = this.#startKeeper(state);
    else this.#keeper?.tell(state);
  }

  #startKeeper(state: SupervisorState): Keeper | null {
    // Windows has no keeper, because a child cannot inherit a file lock there, and the job ends with its holder anyway.
    if (process.platform === 'win32' || (this.#lockFd === undefined && this.#task.stopGraceMs === null)) return null;
    const onError = (error: unknown) =>
      this.#context.warn({
        code: 'LEASE_UNGUARDED',
        message: `once this process has ended, its leases may end before their jobs do: /bin/sh cannot be started (${messageOf(error)})`,
      });
    try {
      return new Keeper(this.#task, this.#lockFd, state, onError);
    } catch (error) {
      onError(error);
      return null;
    }
  }
}

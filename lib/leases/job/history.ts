// A spawned job's part in the user's history: the size that it takes from there, and the record that it leaves.
import type { ChildProcess } from 'node:child_process';
import type { Warning } from '../../errors';
import { JobHistory, type JobRecord, outcomeOf, VERSION } from '../../history/index';
import { statusOfSignal } from '../../process/index';
import { printable } from '../../text/printable';
import { askedSize } from '../model/entries';
import type { PoolSettings } from '../options';
import { AutoSize, type Retry, type SizeChoice } from '../queue/auto-size';
import type { LeaseEnd } from '../types';
import type { HeldLease } from './lease';

/** What `vramkit run` exits with when it has ended a job itself. */
const ENFORCED_STATUS = 125;

export interface HistoryControl extends Retry {
  /** Hears why a size that was not given is what it is, before the job starts. */
  onSize?(choice: SizeChoice): void;
  /** Hears the record before `lease.ended` resolves, also where the history is off. */
  onRecord?(record: JobRecord): void;
}

interface Context {
  settings: PoolSettings;
  simulated: boolean;
  warn(warning: Warning): void;
}

export class RecordedJob {
  /** Unless the size is the request's own. */
  readonly autoSize: AutoSize | undefined;
  readonly #key: string;
  readonly #isAuto: boolean;
  readonly #control: HistoryControl;
  readonly #context: Context;
  readonly #history: JobHistory;

  constructor(key: string, isAuto: boolean, control: HistoryControl, context: Context) {
    this.#key = key;
    this.#isAuto = isAuto;
    this.#control = control;
    this.#context = context;
    this.#history = new JobHistory(key, context.simulated, this.#warn);
    if (isAuto || control.earlierTry) {
      this.autoSize = new AutoSize(isAuto ? this.#history : undefined, control, context.settings);
    }
  }

  /** Call it before the lease leaves the ledger: a waiter that this wakes must find the record. */
  save({ entry, grant }: HeldLease, end: LeaseEnd, child: ChildProcess, cancelled: boolean): void {
    const { label, reservation, holdings } = entry ?? grant.entry;
    const status = child.signalCode ? statusOfSignal(child.signalCode) : child.exitCode;
    const record: JobRecord = {
      version: VERSION,
      key: this.#key,
      label,
      endedAtMs: Date.now(),
      simulated: this.#context.simulated,
      cards: holdings.map(({ deviceId }) => deviceId),
      vramBytes: reservation.kind === 'sized' ? askedSize(entry ?? grant.entry) : 0,
      limited: end.limitBytes !== null,
      peakBytes: end.peakBytes || null,
      peakSource: end.peakBytes ? end.peakSource : null,
      wantedBytes: end.refused && Math.min(end.refused.usedBytes + end.refused.askedBytes, Number.MAX_SAFE_INTEGER),
      waitedMs: Math.round(end.waitedMs),
      ranMs: Math.max(0, Math.round(end.ranMs)),
      status: end.enforced ? ENFORCED_STATUS : status,
      outcome: outcomeOf({ status, cancelled, enforced: end.enforced, ranOut: end.outgrown || end.refused !== null }),
      attempts: (this.#control.earlierTry?.attempts ?? 0) + 1,
    };
    this.#history.save(record);
    if (this.#isAuto && record.peakBytes === null && record.wantedBytes === null) {
      const message = `the job's peak could not be measured, so this run teaches nothing of the size of "${printable(this.#key)}"`;
      this.#warn({ code: 'PEAK_UNKNOWN', message });
    }
    this.#control.onRecord?.(record);
  }

  // A listener that throws must not stop a release half-way.
  readonly #warn = (warning: Warning) => queueMicrotask(() => this.#context.warn(warning));
}

// Starts a command so that its lease lasts exactly as long as its job does.
import type { ChildProcess, SpawnOptions, StdioOptions } from 'node:child_process';
import { constants } from 'node:os';
import { type FamilyMarks, statusOfSignal } from '../../process/index';
import { startCommand } from '../../start-command';
import type { Lease, LeasedProcess } from '../types';
import type { HistoryControl, RecordedJob } from './history';
import type { HeldLease } from './lease';
import { LOCK_FD } from './marks';
import { Preemption } from './preemption';
import type { Terms } from './terms';

const GRACE_MS = 10_000;

/** The signals that ask a job to end. A shell whose command dies of one exits with 128 and its number. */
const ENDING: NodeJS.Signals[] = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGKILL', 'SIGTERM'];
/** Handed on, these would make every process of the job dump its core. Node ignores the last. */
const FAULTS: NodeJS.Signals[] = ['SIGSEGV', 'SIGBUS', 'SIGABRT', 'SIGFPE', 'SIGILL', 'SIGSYS', 'SIGTRAP', 'SIGPIPE'];

/** A signal that the job was sent from outside. */
export interface Cancellation {
  signal: NodeJS.Signals;
  /** Whether a process has had it already. */
  reached(pid: number): boolean;
}

/** What a process that exists for one job, as `vramkit run` does, can add. */
export interface JobControl extends HistoryControl, Terms {
  beforeStart?(lease: Lease): void;
  onStart?(child: ChildProcess): void;
  adopted?: FamilyMarks['adopted'];
  /** Starts the command through `nohup`, so that it ignores SIGHUP. */
  nohup?: boolean;
  /** Asked if the command leaves processes behind. */
  cancellations?(): Promise<Cancellation[]>;
  /** Whether the job has been told to end, as far as is known at once. */
  wasCancelled?(): boolean;
}

/** Hands the lease's lock down, so that the lease outlives a killed parent from the job's first instant. */
function withLock(stdio: StdioOptions = 'pipe', lockFd: number | undefined): StdioOptions {
  if (lockFd === undefined || process.platform === 'win32') return stdio;
  const given = typeof stdio === 'string' ? [stdio, stdio, stdio] : stdio;
  const padded = Array.from(
    { length: Math.max(LOCK_FD, given.length) },
    (_, fd) => given[fd] ?? (fd < 3 ? 'pipe' : 'ignore'),
  );
  return [...padded, lockFd];
}

/** Returns the function that says which signal `child.kill` last sent to end it. */
function noteKills(child: ChildProcess): () => NodeJS.Signals | undefined {
  const kill = child.kill.bind(child);
  let last: NodeJS.Signals | undefined;
  child.kill = (signal = 'SIGTERM') => {
    last = ENDING.find((name) => name === signal || constants.signals[name] === signal) ?? last;
    return kill(signal);
  };
  return () => last;
}

/** A command that ends by itself ends its lease. One that was ended takes the rest of its job with it first. */
async function conclude(
  held: HeldLease,
  child: ChildProcess,
  sent: NodeJS.Signals | undefined,
  control: JobControl,
  killAt: number | undefined,
): Promise<void> {
  const { processes } = held;
  const survivors = (held.entry && processes?.family.find()) || [];
  if (!processes || survivors.length === 0) return held.release([]);

  // Where there is nothing to wait for, the lease has ended before the caller hears of the exit.
  const heard = control.cancellations ? await control.cancellations() : [];
  const cancellations = heard.filter(({ signal }) => ENDING.includes(signal));
  const diedOf = child.signalCode ?? ENDING.find((name) => statusOfSignal(name) === child.exitCode);
  const cause = diedOf ?? cancellations.at(-1)?.signal ?? sent;
  if (!cause && !processes.ending) return held.release(survivors);

  const signal = !cause || FAULTS.includes(cause) ? 'SIGTERM' : cause;
  const graceMs = killAt === undefined ? GRACE_MS : killAt - performance.now();
  await processes.end(signal, graceMs, (pid) =>
    cancellations.some((each) => each.signal === signal && each.reached(pid)),
  );
  held.release([]);
}

export async function spawnUnder(
  held: HeldLease,
  command: string,
  args: readonly string[],
  options: SpawnOptions,
  control: JobControl,
  recorded: RecordedJob,
): Promise<LeasedProcess> {
  // First, or a holder that is killed in between leaves its job running. The keeper finds it by the lease's marks.
  if (control.endsWithHolder) held.keepProcesses(control);
  const [program, words] = control.nohup ? ['nohup', ['--', command, ...args]] : [command, args];
  const child = await startCommand(program, words, { ...options, stdio: withLock(options.stdio, held.lockFd) });
  control.onStart?.(child);
  const lastSent = noteKills(child);
  const preemption = new Preemption(held, child, control.preemption);
  const wasCancelled = () => preemption.killAt !== undefined || (control.wasCancelled?.() ?? lastSent() !== undefined);
  held.beforeRelease = (end) => recorded.save(held, end, child, wasCancelled());
  child.once('exit', () => void conclude(held, child, lastSent(), control, preemption.killAt));
  // The pool may have been closed meanwhile, and the caller must still get its child.
  if (held.entry) held.attach(child.pid as number, control);
  return Object.assign(child, { lease: held.lease });
}

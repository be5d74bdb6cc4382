// What a signal that was handed on to a command means for its job.
import { constants } from 'node:os';
import { type Reached, statusOfSignal } from '../process/index';

/** The signals that ask a job to end. A shell whose command dies of one exits with 128 and its number. */
const ENDING: NodeJS.Signals[] = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGKILL', 'SIGTERM', 'SIGBREAK'];
/** Handed on, these would make every process of the job dump its core. Node ignores the last. */
const FAULTS: NodeJS.Signals[] = ['SIGSEGV', 'SIGBUS', 'SIGABRT', 'SIGFPE', 'SIGILL', 'SIGSYS', 'SIGTRAP', 'SIGPIPE'];
/** A debugger or a notebook catches Ctrl-C, and a server reloads on SIGHUP. One that runs this long after has gone on. */
const CAUGHT_AFTER_MS: Partial<Record<NodeJS.Signals, number>> = { SIGINT: 10_000, SIGHUP: 2000 };

export interface SentSignal {
  signal: NodeJS.Signals;
  atMs: number;
  reached: Promise<Reached>;
}

interface Exit {
  exitCode: number | null;
  signalCode: NodeJS.Signals | null;
}

/** The name of a signal that asks a job to end. Undefined for any other, such as SIGUSR1. */
export const endingSignal = (signal: NodeJS.Signals | number) =>
  ENDING.find((name) => name === signal || constants.signals[name] === signal);

export const mayBeCaught = (signal: NodeJS.Signals) => signal in CAUGHT_AFTER_MS;

/** The signal that the command died of, or that a shell passed on as its status. */
const signalOf = ({ exitCode, signalCode }: Exit) =>
  signalCode ?? ENDING.find((name) => statusOfSignal(name) === exitCode);

/** The last signal that cancelled a job which began to end at `endedAtMs`, by its command's exit or by a stop. */
export function cancellingSignal(sent: SentSignal[], exit: Exit, endedAtMs: number): SentSignal | undefined {
  return sent.findLast(
    ({ signal, atMs }) => signal === signalOf(exit) || endedAtMs - atMs < (CAUGHT_AFTER_MS[signal] ?? Infinity),
  );
}

/** The signal for the rest of a job whose command was ended. Undefined if the command ended by itself. */
export function signalForTheRest(exit: Exit, cancelling: SentSignal | undefined): NodeJS.Signals | undefined {
  const cause = signalOf(exit) ?? cancelling?.signal;
  return cause && FAULTS.includes(cause) ? 'SIGTERM' : cause;
}

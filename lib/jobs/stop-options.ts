// `signal`, `timeout` and `killSignal` among Node's options for `spawn`. Node would send one signal to the command, and
// leave it at that. Here they stop the whole job.
import type { SpawnOptions } from 'node:child_process';
import { constants } from 'node:os';
import { Deadline } from '../leases/index';
import { signal as abortSignal, integer, satisfying } from '../options/check';
import type { Command } from './command';

const signalNamed = (given: unknown) =>
  Object.entries(constants.signals).find(
    ([name, number]) => given === number || String(given).toUpperCase() === name,
  )?.[0] as NodeJS.Signals | undefined;

const checkSignalName = satisfying('a signal such as SIGTERM', (given) => signalNamed(given) !== undefined);

/** The error with which Node's own `spawn` reports an abort. */
const abortError = (cause: unknown) =>
  Object.assign(new Error('The operation was aborted', { cause }), { name: 'AbortError', code: 'ABORT_ERR' });

export class StopOptions {
  /** The options that are left for Node. */
  readonly others: SpawnOptions;
  readonly #signal: AbortSignal | undefined;
  /** 0 for none. */
  readonly timeoutMs: number;
  readonly killSignal: NodeJS.Signals | undefined;

  constructor({ signal, timeout, killSignal, ...others }: SpawnOptions) {
    this.others = others;
    this.#signal = signal ? abortSignal(signal, 'spawnOptions.signal') : undefined;
    this.timeoutMs = integer(0)(timeout ?? 0, 'spawnOptions.timeout');
    this.killSignal = signalNamed(checkSignalName(killSignal ?? 'SIGTERM', 'spawnOptions.killSignal'));
  }

  /** The signal for the wait in the queue, which aborts with the request's or with ours. */
  waitSignal(request: AbortSignal | undefined): AbortSignal | undefined {
    return request && this.#signal ? AbortSignal.any([request, this.#signal]) : (request ?? this.#signal);
  }

  /** The signal stops what the command has left behind too, until `over`. The timeout ends with the command. */
  applyTo(command: Command, over: Promise<unknown>): void {
    const { child } = command;
    const signal = this.#signal;
    const onAbort = () => {
      const isRunning = !command.hasExited;
      void command.stop();
      if (isRunning) child.emit('error', abortError(signal?.reason));
    };
    // The caller must get the child, and listen to it, before it reports an error.
    if (signal?.aborted) setImmediate(onAbort);
    else signal?.addEventListener('abort', onAbort);
    void over.then(() => signal?.removeEventListener('abort', onAbort));

    if (this.timeoutMs === 0) return;
    const deadline = new Deadline(() => void command.stop());
    deadline.setWithin(this.timeoutMs);
    child.once('exit', () => deadline.cancel());
  }
}

/** What went wrong, as a name that programs may rely on. */
export type ErrorCode =
  | 'INVALID_OPTION'
  | 'SOURCE_UNAVAILABLE'
  | 'PROBE_TIMEOUT'
  | 'NO_DEVICES'
  | 'NEVER_FITS'
  | 'ACQUIRE_TIMEOUT'
  | 'QUEUE_FULL'
  | 'POOL_CLOSED'
  | 'LEASE_RELEASED'
  | 'RESIZE_DEADLOCK'
  | 'NESTED_DEADLOCK'
  | 'LEDGER_UNAVAILABLE'
  | 'LIMIT_UNAVAILABLE'
  | 'SPAWN_FAILED'
  | 'JOB_FAILED'
  | 'JOBS_UNAVAILABLE'
  | 'UNKNOWN_JOB'
  | 'INVALID_JOB_STATE'
  | 'OUT_OF_MEMORY'
  | 'INVALID_PINS'
  | 'BUILD_VERIFICATION'
  | 'BUILD_UNAVAILABLE'
  | 'INVALID_MODEL'
  | 'UNKNOWN_MODEL'
  | 'LOAD_FAILED'
  | 'UNLOAD_FAILED'
  | 'INVALID_RECORDING'
  | 'TARGET_UNAVAILABLE'
  | 'UNSCHEDULABLE'
  | 'MISSING_DEPENDENCY';

/** How a program of `pool.run` ended. */
export interface RunResult<Text = string> {
  /** The exit status, or 128 plus the number of its signal. 124 if `timeout` stopped it, and 125 if `enforce` did. */
  status: number;
  /** Of the last try. Empty for a stream that `stdio` sent elsewhere. */
  stdout: Text;
  stderr: Text;
  /** Null if it was never seen on the GPU. */
  peakBytes: number | null;
  /** All tries together. */
  waitedMs: number;
  ranMs: number;
  attempts: number;
}

/** Every failure of vramkit. The message names the cause and the remedy. */
export class VramkitError extends Error {
  override readonly name = 'VramkitError';
  readonly code: ErrorCode;
  /** For `JOB_FAILED`: what `pool.run` would have resolved with. */
  declare readonly result?: RunResult<string | Buffer>;

  constructor(code: ErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, { cause: options?.cause });
    this.code = code;
  }
}

/** Something that went wrong without stopping the call. */
export interface Warning {
  code: string;
  message: string;
}

/** Where warnings go when the caller gives no `onWarning`. */
export function emitWarning({ code, message }: Warning): void {
  process.emitWarning(message, { type: 'VramkitWarning', code });
}

export const listenerFailed = (name: string, error: unknown): Warning => ({
  code: 'LISTENER_FAILED',
  message: `your listener for ${name} failed: ${messageOf(error)}`,
});

/** As `emit`, but a listener that throws or rejects harms neither the caller nor the other listeners. */
export function callListeners<Name extends string>(
  emitter: { rawListeners(name: Name): unknown[] },
  name: Name,
  event: unknown[],
  warn: (warning: Warning) => void,
): void {
  for (const listener of emitter.rawListeners(name)) {
    const answer = new Promise((resolve) => resolve(Reflect.apply(listener as () => unknown, emitter, event)));
    answer.catch((error) => warn(listenerFailed(`"${name}"`, error)));
  }
}

/** The message of anything that was thrown. */
export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}

/** The `code` of anything that was thrown, ours or the system's (`ENOENT`). */
export function codeOf(thrown: unknown): string | undefined {
  const code = (thrown as { code?: unknown } | null)?.code;
  return typeof code === 'string' ? code : undefined;
}

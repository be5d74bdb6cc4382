// `pool.run`: runs a program under a lease, and gives its output once it has ended.
import type { SpawnOptions } from 'node:child_process';
import { basename } from 'node:path';
import { StringDecoder } from 'node:string_decoder';
import { type RunResult, VramkitError } from '../errors';
import { checkRequest, type LeaseRequest, type OpenPool } from '../leases/index';
import { callback, integer, object, orInfinity, record, satisfying } from '../options/check';
import { printable, printableLines } from '../text/printable';
import { MiB } from '../text/quantities';
import { HELPERS_AFTER_MS, Job } from './job';
import { Output } from './output';
import { StopOptions } from './stop-options';
import type { JobEvent, TryEnd } from './types';

const DEFAULT_MAX_BUFFER = 64 * MiB;
/** How much of the end of standard error goes into a failure's message. */
const QUOTED_BYTES = 2000;

export interface RunRequest extends LeaseRequest {
  /** How often the program is queued again, with more memory, after it has run out of its `vram`. Default: 0. */
  retries?: number;
  /** Cancels the call, whether it waits or runs. It then rejects with the signal's reason, once the job's processes are gone. */
  signal?: AbortSignal;
}

export interface RunOptions extends SpawnOptions {
  /** Given to the program on standard input, on every try. Default: it reads nothing. */
  input?: string | Uint8Array;
  /** What the output is decoded from. `buffer` leaves it as bytes. Default: `utf8`. */
  encoding?: BufferEncoding | 'buffer';
  /** The most bytes on each of standard output and standard error. Past it, the job is stopped and fails. Default: 64 MiB. */
  maxBuffer?: number;
  /** Hears the output as it comes, as UTF-8 text, for instance to follow progress. If it throws or rejects, so does the call. */
  onOutput?: (text: string, stream: 'stdout' | 'stderr') => unknown;
}

type AnyResult = RunResult<string | Buffer>;

/** These are checked where they are used. */
const SPAWN_OPTIONS =
  'argv0 cwd detached env gid killSignal serialization shell signal stdio timeout uid windowsHide windowsVerbatimArguments';

const checkOptions = object({
  ...Object.fromEntries(SPAWN_OPTIONS.split(' ').map((name) => [name, (value: unknown) => value])),
  input: satisfying('text or bytes', (value) => typeof value === 'string' || value instanceof Uint8Array),
  encoding: satisfying(
    "an encoding such as 'utf8', or 'buffer'",
    (value) => value === 'buffer' || Buffer.isEncoding(value as string),
  ),
  maxBuffer: orInfinity(integer(0)),
  onOutput: callback(),
});

function describeFailure({ end, status, diedOf, stoppedFor, record: { outcome } }: TryEnd): string {
  if (stoppedFor === 'out-of-time') return 'was stopped when its timeout had passed';
  if (stoppedFor === 'cancelled') return 'was stopped, because its pool was drained';
  const how = end.enforced ? 'was stopped' : diedOf ? `died of ${diedOf}` : `exited with status ${status}`;
  return outcome === 'out-of-reservation' ? `ran out of its reservation, and ${how}. Raise vram, or set retries` : how;
}

/** Arguments may hold secrets, and so may a shell's command line, so only a program's own name is given. */
function jobFailed(name: string, what: string, stderr: Buffer, result: AnyResult): VramkitError {
  const said = printableLines(stderr.subarray(-QUOTED_BYTES).toString().trim());
  const message = `${printable(name)} ${what}.${said && ` Its standard error ended with:\n${said}`}`;
  return Object.assign(new VramkitError('JOB_FAILED', message), { result });
}

export async function runToEnd(
  pool: OpenPool,
  given: RunRequest | undefined,
  command: string,
  args: readonly string[],
  givenOptions: RunOptions,
): Promise<AnyResult> {
  const { retries = 0, ...request } = given === undefined ? {} : (record(given, 'request') as RunRequest);
  const { vram, signal } = checkRequest(request, 'request');
  if (integer(0, 100)(retries, 'request.retries') > 0 && !vram)
    throw new VramkitError('INVALID_OPTION', 'request.retries needs a size to raise. Add vram.');
  checkOptions(givenOptions, 'options');
  const { input, encoding = 'utf8', maxBuffer = DEFAULT_MAX_BUFFER, onOutput, ...rest } = givenOptions;
  const { others, timeoutMs, killSignal } = new StopOptions(rest);
  const stdio = others.stdio ?? [input === undefined ? 'ignore' : 'pipe', 'pipe', 'pipe'];
  if (input !== undefined && ((typeof stdio === 'string' ? stdio : stdio[0]) ?? 'pipe') !== 'pipe')
    throw new VramkitError('INVALID_OPTION', 'options.input needs a pipe on standard input. Change options.stdio.');

  /** Why the caller ended the job: a signal's reason, or what `onOutput` threw. */
  let cancellation: { reason: unknown } | undefined;
  const cancel = (reason: unknown) => {
    cancellation ??= { reason };
    job.stop({ reason });
  };
  let outputs: Output[] = [];
  const times = { waitedMs: 0, ranMs: 0 };
  const onEvent = (event: JobEvent) => {
    if (event.kind === 'ended') {
      times.waitedMs += event.record.waitedMs;
      times.ranMs += event.record.ranMs;
    }
    if (event.kind !== 'started') return;
    const { child } = event;
    outputs = [child.stdout, child.stderr].map((pipe) => new Output(pipe, maxBuffer, () => job.stop()));
    // The program need not read all its input.
    child.stdin?.on('error', () => {}).end(input);
    if (!onOutput) return;
    for (const stream of ['stdout', 'stderr'] as const) {
      const decoder = new StringDecoder();
      child[stream]?.on('data', (piece: Buffer) => {
        new Promise((resolve) => resolve(onOutput(decoder.write(piece), stream))).catch(cancel);
      });
    }
  };

  const signals = [signal, rest.signal].flatMap((each) => each ?? []);
  const onAbort = () => cancel(signals.find(({ aborted }) => aborted)?.reason);
  const spec = { request, command, args, options: { ...others, stdio, killSignal } };
  const job = new Job(pool, spec, {
    retries,
    timeMs: timeoutMs || undefined,
    keeperDelayMs: HELPERS_AFTER_MS,
    onEvent,
  });
  if (signals.some(({ aborted }) => aborted)) onAbort();
  for (const each of signals) each.addEventListener('abort', onAbort);
  let last: TryEnd;
  try {
    last = await job.result;
  } finally {
    for (const each of signals) each.removeEventListener('abort', onAbort);
  }

  const [stdout, stderr] = (await Promise.all(outputs.map((output) => output.close()))) as [Buffer, Buffer];
  if (cancellation) throw cancellation.reason;
  const decoded = (bytes: Buffer) => (encoding === 'buffer' ? bytes : bytes.toString(encoding));
  const {
    status,
    record: { peakBytes, attempts },
  } = last;
  const result = { status, stdout: decoded(stdout), stderr: decoded(stderr), peakBytes, ...times, attempts };
  const name = others.shell ? "the shell's command" : `"${basename(command)}"`;
  if (outputs.some(({ isCut }) => isCut))
    throw jobFailed(name, `wrote more than maxBuffer allows (${maxBuffer} bytes)`, stderr, result);
  if (status !== 0) throw jobFailed(name, describeFailure(last), stderr, result);
  return result;
}

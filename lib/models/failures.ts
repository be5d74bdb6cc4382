// The cache's errors and warnings, in words.
import { messageOf, VramkitError, type Warning } from '../errors';
import { nearest } from '../text/nearest';
import { printable, printableLines, shorten } from '../text/printable';
import { formatDuration } from '../text/quantities';

const quoted = (name: string) => `"${printable(shorten(name, 200))}"`;

/** `output` is null for a model in this process. */
function withOutput(message: string, output: string | null): string {
  if (output === null) return printableLines(message);
  const last = output.trim();
  return printableLines(`${message}\n${last ? `The server's last output:\n${last}` : 'The server printed nothing.'}`);
}

export const cacheClosed = () => new VramkitError('POOL_CLOSED', 'the model cache has been closed. Create a new one.');

export const definedTwice = (name: string) =>
  new VramkitError('INVALID_OPTION', `the model ${quoted(name)} is defined already. Give each its own name.`);

export function unknownModel(name: string, known: string[]): VramkitError {
  const best = nearest(name, known);
  const hint = best === null ? 'Call define first.' : `The nearest is ${quoted(best)}.`;
  return new VramkitError('UNKNOWN_MODEL', `no model is defined as ${quoted(name)}. ${hint}`);
}

export function loadTimedOut(timeoutMs: number, healthFailure?: string | null): Error {
  const check = healthFailure ? `: ${healthFailure}. Check the definition's health path, and the port in its args` : '';
  return new Error(
    `it was not ready after ${formatDuration(timeoutMs)}${check}. If it needs longer, raise loadTimeoutMs.`,
  );
}

export const loadFailed = (name: string, cause: unknown, output: string | null) =>
  new VramkitError('LOAD_FAILED', withOutput(`cannot load ${quoted(name)}: ${messageOf(cause)}`, output), { cause });

export const unloadFailed = (name: string, cause: unknown) =>
  new VramkitError(
    'UNLOAD_FAILED',
    withOutput(`cannot unload ${quoted(name)}, so its memory may still be in use: ${messageOf(cause)}`, null),
    { cause },
  );

export const callTimedOut = (name: string, timeoutMs: number, why: string, output: string | null) =>
  new VramkitError(
    'ACQUIRE_TIMEOUT',
    withOutput(`timed out after ${formatDuration(timeoutMs)} waiting for ${quoted(name)}: ${why}.`, output),
  );

export const serverExited = (name: string, how: string, output: string | null): Warning => ({
  code: 'SERVER_EXITED',
  message: withOutput(`the server of ${quoted(name)} ${how}. The next call starts it again.`, output),
});

export const serverUnhealthy = (name: string, failure: string, output: string | null): Warning => ({
  code: 'SERVER_UNHEALTHY',
  message: withOutput(
    `the server of ${quoted(name)} keeps failing its health check: ${failure}. It is stopped, and the next call starts it again.`,
    output,
  ),
});

export const busyFailed = (name: string, cause: unknown): Warning => ({
  code: 'LISTENER_FAILED',
  message: printableLines(`busy() of ${quoted(name)} failed, so the model counts as idle: ${messageOf(cause)}`),
});

export const modelRemoved = (name: string) =>
  new VramkitError('UNKNOWN_MODEL', `the model ${quoted(name)} has been removed. Define it again to use it.`);

export const noCallCanEnd = (name: string, concurrency: number) =>
  new VramkitError(
    'NESTED_DEADLOCK',
    `${quoted(name)} was called from within a model's call, and would wait for ever. Its concurrency is ${concurrency}, ` +
      'and each of its running calls waits for a call within it. Raise concurrency, or call the models one after the other.',
  );

export const peakUnknown = (name: string): Warning => ({
  code: 'PEAK_UNKNOWN',
  message: `the memory of ${quoted(name)} could not be measured, so it keeps a card to itself. Give its vram as a size.`,
});

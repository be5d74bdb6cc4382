import { codeOf, messageOf } from '../errors';
import { printableLines } from '../text/printable';

const CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 };

export type Paint = (style: keyof typeof CODES, text: string) => string;

/** Whether colour and progress belong on this stream. */
export function isLive(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY === true && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
}

/** Colours text for this stream, or leaves it plain. */
export function painter(stream: NodeJS.WriteStream): Paint {
  return isLive(stream) ? (style, text) => `\x1b[${CODES[style]}m${text}\x1b[0m` : (_style, text) => text;
}

let writeFailureStatus = 1;

/** Sets the status to exit with if standard output cannot be written, and the command has not failed otherwise. */
export function setWriteFailureStatus(status: number): void {
  writeFailureStatus = status;
}

function exitOnWriteError(error: unknown): void {
  // A closed pipe is no failure. As under `| head`, the reader has all that it wants.
  if (codeOf(error) !== 'EPIPE') {
    remark(`cannot write to standard output: ${messageOf(error)}`);
    process.exitCode ||= writeFailureStatus;
  }
  process.exit();
}

/** A result, on standard output. The caller has made other people's text `printable`. */
export const print = (text: string) => writeOut(`${text}\n`);

export function writeOut(text: string | Uint8Array, onWritten?: (error: unknown) => void): void {
  if (process.stdout.listenerCount('error') === 0) process.stdout.on('error', exitOnWriteError);
  process.stdout.write(text, onWritten);
}

/** A result as JSON. JSON leaves DEL and the C1 controls raw, and a terminal would obey those. */
export function printJson(value: unknown, indent = 2): void {
  const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  print(JSON.stringify(value, null, indent).replace(/[\x7f-\x9f]/g, escaped));
}

/** One of our own remarks, on standard error. */
export function remark(message: string): void {
  writeErr(`${painter(process.stderr)('dim', 'vramkit:')} ${printableLines(message)}\n`);
}

export function writeErr(text: string | Uint8Array): void {
  // A closed terminal or a full log must not end a command that is watching over a job.
  if (process.stderr.listenerCount('error') === 0) process.stderr.on('error', () => {});
  process.stderr.write(text);
}

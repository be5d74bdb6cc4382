import {
  accessSync,
  closeSync,
  constants,
  existsSync,
  lstatSync,
  mkdirSync,
  openSync,
  readSync,
  realpathSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { messageOf, VramkitError } from '../../errors';

/** How much of a file is read to tell whether vramkit wrote it. */
const HEAD_BYTES = 256 * 1024;

/** A kind of file that vramkit writes, and how to tell one from its first bytes. */
export interface OutputKind {
  /** For messages, such as "a recording". */
  name: string;
  matches(head: string): boolean;
}

/** A path, with the flag or option that gave it. */
export type NamedFile = [field: string, path: string];

/**
 * Refuses a path whose content would be lost: one of the run's `others`, or a file that is neither empty nor of this
 * `kind`. Makes its folder and checks that it can be written, so that a long run does not end with nowhere to go.
 */
export function prepareOutput([field, path]: NamedFile, kind: OutputKind, others: readonly NamedFile[]): void {
  const identity = identityOf(path);
  const [other] = (identity !== null && others.find(([, candidate]) => identityOf(candidate) === identity)) || [];
  if (other) throw new VramkitError('INVALID_OPTION', `${other} and ${field} name the same file, ${path}`);
  try {
    mkdirSync(dirname(path), { recursive: true });
    if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw new Error('it is a folder');
    accessSync(existsSync(path) ? path : dirname(path), constants.W_OK);
    checkReplaceable(path, kind);
  } catch (cause) {
    throw new VramkitError('INVALID_OPTION', `${field}: cannot write ${path}: ${messageOf(cause)}`, { cause });
  }
}

/** Throws if `path` is a regular file that holds anything but vramkit's own output of this `kind`. */
export function checkReplaceable(path: string, kind: OutputKind): void {
  if (!isRegularFile(path)) return;
  const head = headOf(path);
  if (head !== '' && !kind.matches(head)) {
    // A link, such as /dev/stdout, is not the file itself, and nobody should be told to remove it.
    const orRemove = lstatSync(path).isSymbolicLink() ? '' : ', or remove this one';
    throw new Error(`it exists, and is not ${kind.name} that vramkit wrote. Name another file${orRemove}`);
  }
}

export const isRegularFile = (path: string) => statSync(path, { throwIfNoEntry: false })?.isFile() ?? false;

function headOf(path: string): string {
  const [descriptor, bytes] = [openSync(path, 'r'), Buffer.alloc(HEAD_BYTES)];
  try {
    return bytes.toString('utf8', 0, readSync(descriptor, bytes));
  } finally {
    closeSync(descriptor);
  }
}

/** The same for two names of one file. Null for a device or a pipe, which holds nothing that could be lost. */
function identityOf(path: string): string | null {
  if (!existsSync(path)) {
    return existsSync(dirname(path)) ? join(realpathSync(dirname(path)), basename(path)) : resolve(path);
  }
  const status = statSync(path, { bigint: true });
  return status.isFile() ? `${status.dev}:${status.ino}` : null;
}

/** The files that a command may read: those that its words name, as in `data.json` or `--in=data.json`, and its input. */
export function inputsOf(command: readonly string[]): NamedFile[] {
  const words = command.map((word): NamedFile => ['the command', word.replace(/^-[^=]*=/, '')]);
  return [...words, ['standard input', '/dev/stdin']];
}

/** A file of JSON lines. Each is with the kernel before `write` returns, so a kill loses none. */
export class JsonLinesFile {
  #descriptor: number | null;

  constructor(path: string) {
    this.#descriptor = openSync(path, 'w');
  }

  /** Throws once if the disk refuses a line; later lines would leave a hole, so they are not written. */
  write(value: unknown): void {
    try {
      if (this.#descriptor !== null) writeFileSync(this.#descriptor, `${JSON.stringify(value)}\n`);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  close(): void {
    if (this.#descriptor !== null) closeSync(this.#descriptor);
    this.#descriptor = null;
  }
}

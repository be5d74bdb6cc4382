import { accessSync, closeSync, constants, existsSync, mkdirSync, openSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { messageOf, VramkitError } from '../../errors';

/** Makes the file's folder and checks that it can be written, so that a long run does not end with nowhere to go. */
export function prepareOutput(path: string, field: string): void {
  try {
    mkdirSync(dirname(path), { recursive: true });
    if (statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw new Error('it is a folder');
    accessSync(existsSync(path) ? path : dirname(path), constants.W_OK);
  } catch (cause) {
    throw new VramkitError('INVALID_OPTION', `${field}: cannot write ${path}: ${messageOf(cause)}`, { cause });
  }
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

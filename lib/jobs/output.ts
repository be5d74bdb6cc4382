// Collects what a command writes to one of its pipes, up to a limit.
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';

/** Each turn reads far more than a pipe holds. A process that writes on and on must not keep the reader. */
const MOST_TURNS = 10;

export class Output {
  isCut = false;
  readonly #pipe: Readable | null;
  readonly #pieces: Buffer[] = [];
  #bytes = 0;

  /** `pipe` is null for a stream that the caller has sent elsewhere. */
  constructor(pipe: Readable | null, mostBytes: number, onCut: () => void) {
    this.#pipe = pipe;
    pipe?.on('data', (piece: Buffer) => {
      if (this.isCut) return;
      this.#pieces.push(piece.subarray(0, Math.min(piece.length, mostBytes - this.#bytes)));
      this.#bytes += piece.length;
      this.isCut = this.#bytes > mostBytes;
      if (this.isCut) onCut();
    });
  }

  /**
   * For a command that has ended: resolves with all that it wrote. A process that it left behind may keep the pipe open,
   * so the end of the pipe is not waited for. Its later output is read and dropped, and keeps nobody alive.
   */
  async close(): Promise<Buffer> {
    const pipe = this.#pipe;
    // The command's last bytes are in the pipe already, and each turn of the event loop reads what is there.
    for (
      let turns = 0, before = -1;
      pipe?.readable && !this.isCut && before < this.#bytes && turns < MOST_TURNS;
      turns++
    ) {
      before = this.#bytes;
      await setImmediate();
      await setImmediate();
    }
    pipe?.removeAllListeners('data').resume();
    (pipe as Socket | null)?.unref?.();
    return Buffer.concat(this.#pieces.splice(0));
  }
}

import type { RawReading } from '../../native';

/** Takes out of a reading what native/reading.h put in. */
export class Cursor {
  #numbers: Float64Array = new Float64Array(0);
  #joined = '';
  #texts: string[] = [];
  #nextNumber = 0;
  #nextText = 0;

  /** Starts on a reading. Its texts are mostly those of the last one, and are then not split again. */
  over([numbers, texts]: RawReading): this {
    if (texts !== this.#joined) {
      this.#joined = texts;
      this.#texts = texts.split('\0');
    }
    this.#numbers = numbers;
    this.#nextNumber = 0;
    this.#nextText = 0;
    return this;
  }

  /** One that is always known, such as a pid or a status. */
  number(): number {
    return this.#numbers[this.#nextNumber++] as number;
  }

  /** Null for what the driver does not know: NVML says so with 2^64 − 1, and no true figure comes near that. */
  figure(): number | null {
    const value = this.number();
    return value <= Number.MAX_SAFE_INTEGER ? value : null;
  }

  /** Whether something optional, or another item of a list, follows. */
  flag(): boolean {
    return this.number() === 1;
  }

  text(): string | null {
    return this.#texts[this.#nextText++] || null;
  }
}

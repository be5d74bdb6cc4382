import { MiB } from '../../../text/quantities';
import { badLine, quoted, UnknownUnit } from '../bad-line';
import { bytesIn, type Heading } from './columns';
import type { LogOptions } from './layout';

const FIGURE = /^(\d(?:[.,]\d+)?E[+-]?\d\d?|\d+(?:[.,]\d+)?|\d{1,3}(?:[,.'’\s]\d{3})+(?:[.,]\d+)?)\s*([a-z]*)$/i;
/** In MiB no card is this small, and in GiB none is this large. */
const FEWEST_MIB = 300;
const MOST_MIB = 1_000_000;

/** Reads one column of memory figures. */
export class Figures {
  /** Of the figures that were taken for MiB because nothing names their unit. */
  #largest = { value: 0, line: 0, cell: '' };
  #fractions = false;
  readonly #unit: number | undefined;
  /** nvidia-smi writes whole MiB under these names. */
  readonly isNvidias: boolean;

  constructor(
    readonly heading: Heading,
    private readonly delimiter: string,
    private readonly options: LogOptions,
  ) {
    this.#unit = bytesIn(heading.unit);
    this.isNvidias = /^(memory[. ]\w+|used_(gpu_)?memory|fb)\s*(\[MiB\])?$/i.test(heading.text);
  }

  /** `unitBeside` is that of another figure in the same line, as in `2.9 / 24 GB`. It serves if nothing else names one. */
  bytesOf(cell: string, line: number, unitBeside = ''): number {
    const [, digits, suffix] = FIGURE.exec(cell) ?? [];
    const own = suffix ? bytesIn(suffix) : this.#unit;
    if (digits === undefined || (suffix && (!own || own !== (this.#unit ?? own)))) {
      const example = `5700 ${this.heading.unit && this.#unit !== MiB ? this.heading.unit : 'MiB'}`;
      throw badLine(line, `${this.heading.text} is ${quoted(cell)}, not a figure such as ${example}`);
    }
    const unit = own ?? bytesIn(this.options.unit ?? unitBeside);
    if (!unit && this.heading.unit) {
      throw badLine(
        line,
        `${quoted(this.heading.text)} names no unit of memory. Give it with ${this.options.spell('unit')}`,
      );
    }
    const value = this.#numberOf(digits, unit ?? MiB);
    if (!unit) {
      if (value > this.#largest.value) this.#largest = { value, line, cell };
      this.#fractions ||= !Number.isInteger(value);
    }
    return Math.round(value * (unit ?? MiB));
  }

  /** `mayBeSmall`: whole figures near zero are no surprise, as for what an idle card uses. */
  check(mayBeSmall: boolean): void {
    const { value, line, cell } = this.#largest;
    const small = value > 0 && value < FEWEST_MIB && (this.#fractions || !mayBeSmall);
    if (!small && value < MOST_MIB) return;
    const problem = `${this.heading.text} has no unit, and its largest figure, ${quoted(cell)}, makes no sense as MiB`;
    // A process on a card holds over 100 MiB, which is over 1e8 bytes.
    const likelyUnit = small ? 'GiB' : value < 1e8 ? 'KiB' : 'B';
    const remedy = `Give the unit with ${this.options.spell('unit')}: B, KiB, MiB or GiB`;
    throw new UnknownUnit(line, `${problem}. ${remedy}`, likelyUnit);
  }

  #numberOf(digits: string, unit: number): number {
    if (/^\d+$/.test(digits)) return Number(digits);
    const [, whole = digits, mark, tail = ''] = /^(.*)([.,])(\d+(?:E.*)?)$/i.exec(digits) ?? [];
    if (!mark) return Number(digits.replace(/['’\s]/g, ''));
    // 4.096 may be thousands or a fraction. A table parted by semicolons is from where the comma marks fractions.
    const marksFractions = unit > MiB || (!this.isNvidias && (mark === ',') === (this.delimiter === ';'));
    const groups = /^\d{3}$/.test(tail) && (whole.includes(mark) || (/^[1-9]\d{0,2}$/.test(whole) && !marksFractions));
    return Number(`${whole.replace(/\D/g, '')}${groups ? '' : '.'}${tail}`);
  }
}

/** A killed logger leaves `57` of `5700 MiB`, or `5700 M`. `whole` is the same figure in the line above. */
export function isCutShort(last = '', whole = ''): boolean {
  if (/\d\s*[KMG]i?B$/.test(whole)) return !last.endsWith('B');
  return /^[\d.]+$/.test(whole) && last.replace(/\..*/, '').length < whole.replace(/\..*/, '').length;
}

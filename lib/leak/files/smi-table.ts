// The rows of an `nvidia-smi --query-gpu=… --format=csv` log, as nvidia-smi wrote them or as a spreadsheet saved them.
import { parse } from 'csv-parse/sync';
import { messageOf } from '../../errors';
import { MiB } from '../../text/quantities';
import { badLine, quoted } from './bad-line';

export interface Row {
  line: number;
  timestamp: string;
  usedBytes: number | null;
  totalBytes: number | null;
  index: number | null;
  uuid: string | null;
  /** The bus id or the serial number. */
  otherId: string | null;
  name: string | null;
}

const REMEDY = 'Log with: nvidia-smi --query-gpu=timestamp,index,memory.used,memory.total --format=csv -l 10';
const DELIMITERS = ['\t', ';', '|', ','];
const UNKNOWN = /^(|\[.*\]|#?N\/A|ERR!|Not Supported|Unknown Error)$/i;
// nvidia-smi writes whole MiB, so a separator ahead of three digits groups thousands, whichever it is.
const MEBIBYTES = /^(\d+|\d{1,3}(?:[,.'’\s]\d{3})+)(?:[.,](\d{1,2}|\d{4,}))?\s*(?:MiB)?$/i;
const SCIENTIFIC = /^\d(?:[.,]\d+)?E\+?0*\d$/i;

/** `memory.used [MiB]` and `Memory Used` are both `memoryused`. */
const columnName = (cell: string) => cell.replace(/[[(].*|[^a-z]/gi, '').toLowerCase();

/** `lines` end with an empty one unless the file was cut in mid-line. */
export function readRows(lines: readonly string[]): Row[] {
  const start = lines.findIndex(
    (line) => /timestamp/i.test(line) && /memory.used/i.test(line) && !/--query/.test(line),
  );
  const heading = lines[start];
  if (heading === undefined) {
    throw badLine(1, `no header with the columns timestamp and memory.used, here or below. ${REMEDY}`);
  }
  const delimiter = DELIMITERS.find((candidate) => heading.includes(candidate)) ?? ',';
  const split = (text: string, line: number) => cellsOf(text, delimiter, line);
  const header = split(heading, start + 1);
  const toRow = rowReader(header, start + 1);

  const rows: Row[] = [];
  for (let index = start + 1; index < lines.length; index++) {
    const [text, line] = [lines[index] as string, index + 1];
    if (text.trim() === heading.trim() || /^\s*#(?!#)/.test(text)) continue;
    const cells = split(text, line);
    if (cells.every((cell) => cell === '')) continue;
    const complete = cells.length >= header.findLastIndex((cell) => cell !== '') + 1;
    if (line === lines.length && (!complete || isCutShort(cells, split(lines[index - 1] ?? '', line - 1)))) break;
    if (!complete || cells.slice(header.length).some((cell) => cell !== '')) {
      throw badLine(
        line,
        `${cells.length} of the header's ${header.length} cells in ${quoted(text)}. Mend or remove it`,
      );
    }
    rows.push(toRow(cells, line));
  }
  if (rows.length === 0) throw badLine(start + 1, 'no readings follow the header');
  return rows;
}

function cellsOf(text: string, delimiter: string, line: number): string[] {
  // nvidia-smi quotes nothing, and a log can have a million lines: the parser is for those that need it.
  if (!text.includes('"')) return text.split(delimiter).map((cell) => cell.trim());
  try {
    const [cells = []] = parse(text, { delimiter, trim: delimiter !== '\t', relax_quotes: true });
    return cells.map((cell) => cell.trim());
  } catch (error) {
    throw badLine(line, `the quotes do not match (${messageOf(error).split(':')[0]})`);
  }
}

/** A killed logger leaves `57` of `5700 MiB`, or `5700 M`. */
function isCutShort(cells: readonly string[], above: readonly string[]): boolean {
  const [last = '', whole = ''] = [cells.at(-1), above.at(-1)];
  if (/\d\s*MiB$/.test(whole)) return !last.endsWith('MiB');
  return /^\d+$/.test(whole) && last.length < whole.length;
}

function rowReader(header: readonly string[], headerLine: number): (cells: string[], line: number) => Row {
  const names = header.map(columnName);
  const column = (...spellings: string[]) => names.findIndex((name) => spellings.includes(name));
  const [time, used, total] = [column('timestamp'), column('memoryused'), column('memorytotal')];
  const [index, uuid, name] = [column('index'), column('uuid', 'gpuuuid'), column('name', 'gpuname')];
  const [bus, serial] = [column('pcibusid', 'gpubusid'), column('serial', 'gpuserial')];
  if (time < 0 || used < 0)
    throw badLine(headerLine, `timestamp and memory.used are not columns of their own. ${REMEDY}`);
  const rescaled = [header[used], header[total]].find((cell) => /[[(](?!MiB)/i.test(cell ?? ''));
  if (rescaled) throw badLine(headerLine, `expected memory in MiB, as nvidia-smi writes it, not ${quoted(rescaled)}`);

  return (cells, line) => {
    const known = (at: number) => (UNKNOWN.test(cells[at] ?? '') ? null : (cells[at] as string));
    const figure = (at: number) => {
      const cell = known(at);
      if (cell === null) return null;
      if (SCIENTIFIC.test(cell)) return Number(cell.replace(',', '.'));
      const [, whole, fraction = '0'] = MEBIBYTES.exec(cell) ?? [];
      if (whole === undefined) throw badLine(line, `${header[at]} is ${quoted(cell)}, not a figure such as 5700 MiB`);
      return Number(`${whole.replace(/\D/g, '')}.${fraction}`);
    };
    const bytes = (mebibytes: number | null) => (mebibytes === null ? null : Math.round(mebibytes * MiB));
    return {
      line,
      timestamp: cells[time] as string,
      usedBytes: bytes(figure(used)),
      totalBytes: bytes(figure(total)),
      index: figure(index),
      uuid: known(uuid),
      otherId: known(bus) ?? known(serial),
      name: known(name),
    };
  };
}

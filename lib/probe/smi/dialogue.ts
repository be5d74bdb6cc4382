// The questions that make up one reading. Each `yield` is a run of nvidia-smi, so that the same steps serve
// `snapshot()` and `snapshotSync()`.
import { printable, shorten } from '../../text/printable';
import { unknownDevice, unknownTelemetry, unreadable } from '../device';
import { explainStatus } from '../driver-status';
import type { Answer, Wanted } from '../source';
import { cudaVersionIn, lines } from './cells';
import { parseReport } from './report';
import { sectionOf, slicesOf } from './slices';
import { type CardTable, CSV, cardFields, OPTIONAL, PROCESS_QUERY, parseCards, parseProcesses } from './tables';

export interface Output {
  status: number;
  /** Standard output, where nvidia-smi also prints its errors. */
  text: string;
  errors: string;
}

export type Dialogue<T> = Generator<string[], T, Output>;

/** What is worth knowing at the next reading, for as long as the driver stays the same. */
interface Memo {
  driverVersion?: string | null;
  unknownFields: Set<string>;
  cudaVersion?: number | null;
}

export const emptyMemo = (): Memo => ({ unknownFields: new Set() });

const UNKNOWN_FIELD = 2;
const NO_DEVICES = 6;
const CARD_LOST = 15;
const NO_DRIVER = [9, 12, 18];
const MOST_FAILURES_IN_A_ROW = 8;
const MOST_CARDS = 64;

// The words count as well as the status, which for a lost card can also be 0, 6 or 255.
const lostCard = ({ status, text }: Output) => status === CARD_LOST || /^Unable to determine the device/m.test(text);
const noDriver = ({ status, text }: Output) => NO_DRIVER.includes(status) || /^Failed to initialize NVML/m.test(text);
const noSuchCard = (output: Output) => output.status === NO_DEVICES && !lostCard(output);

function someCardFailed(output: Output): boolean {
  return lostCard(output) || !([0, UNKNOWN_FIELD, NO_DEVICES].includes(output.status) || noDriver(output));
}

export function* readAll(path: string, wanted: Wanted, memo: Memo): Dialogue<Answer> {
  let { output, table } = yield* query(wanted, memo, []);
  if (someCardFailed(output)) table = yield* queryEachCard(wanted, memo, table.cards.at(-1)?.index ?? -1);

  const { cards: devices, driverVersion, warnings } = table;
  const anyCard = devices.some((card) => lostCard(output) || (card.uuid ?? card.name ?? card.memory));
  if (!noSuchCard(output) && !anyCard) {
    Object.assign(memo, emptyMemo());
    return { failures: [{ path, missing: false, ...explain(output) }] };
  }
  yield* addSlices(table, wanted);

  if (memo.driverVersion !== undefined && memo.driverVersion !== driverVersion) {
    Object.assign(memo, emptyMemo(), { cudaVersion: undefined });
  }
  memo.driverVersion = driverVersion;
  if (memo.cudaVersion === undefined) memo.cudaVersion = yield* askCudaVersion();
  const cudaVersion = memo.cudaVersion ?? null;
  const snapshot = { source: 'nvidia-smi' as const, simulated: false, driverVersion, cudaVersion, devices, warnings };
  return { failures: [], found: { path, snapshot } };
}

function explain(output: Output): { cause: string; remedy: string } {
  const words = lines(`${output.text}\n${output.errors}`).slice(0, 2).join(' ');
  const said = words ? `it said "${printable(shorten(words, 200))}"` : 'it said nothing';
  const status = lostCard(output) ? CARD_LOST : output.status;
  if (status === 0 || status === UNKNOWN_FIELD) {
    return { cause: `${said}, and gave no table of cards`, remedy: 'Check that it is nvidia-smi.' };
  }
  const { cause, remedy } = explainStatus(status);
  return { cause: `${cause}; ${said}`, remedy };
}

// Processes before memory, for the reason given in native/session.cc.
function* query(wanted: Wanted, memo: Memo, only: string[]): Dialogue<{ output: Output; table: CardTable }> {
  const listed = wanted.processes ? yield [PROCESS_QUERY, CSV, ...only] : undefined;
  const { output, fields } = yield* queryKnownFields(wanted, memo, only);
  const table = parseCards(output.text, fields, wanted.telemetry);
  if (listed?.status === 0) {
    for (const card of table.cards) card.processes = card.uuid ? parseProcesses(listed.text, card.uuid) : null;
  }
  return { output, table };
}

// One unknown field fails the whole query, and the driver's version does not tell which fields there are.
function* queryKnownFields(wanted: Wanted, memo: Memo, only: string[]): Dialogue<{ output: Output; fields: string[] }> {
  for (;;) {
    const fields = cardFields(wanted.telemetry, memo.unknownFields);
    const output = yield [`--query-gpu=${fields.join(',')}`, CSV, ...only];
    const optional = OPTIONAL.filter((field) => fields.includes(field));
    const culprit = optional.find((field) => output.text.includes(`"${field}"`)) ?? optional[0];
    if (output.status !== UNKNOWN_FIELD || !culprit) return { output, fields };
    memo.unknownFields.add(culprit);
  }
}

// A lost card fails a query for all cards, while the others still answer one at a time.
function* queryEachCard(wanted: Wanted, memo: Memo, lastSeen: number): Dialogue<CardTable> {
  const all: CardTable = { cards: [], driverVersion: null, warnings: [] };
  let failed: { index: number; cause: string; remedy: string }[] = [];
  const reportFailed = () => {
    for (const { index, cause, remedy } of failed) {
      all.cards.push({ ...unknownDevice(index), ...(wanted.telemetry && { telemetry: unknownTelemetry() }) });
      all.warnings.push(unreadable(`GPU ${index}`, `${cause}. ${remedy}`));
    }
    failed = [];
  };

  for (let index = 0; index < MOST_CARDS && failed.length < MOST_FAILURES_IN_A_ROW; index++) {
    const { output, table } = yield* query(wanted, memo, ['-i', String(index)]);
    if (index > lastSeen && (noSuchCard(output) || output.status === UNKNOWN_FIELD)) break;
    const card = table.cards.find((candidate) => candidate.index === index);
    if (!card) {
      failed.push({ index, ...explain(output) });
      continue;
    }
    reportFailed();
    all.cards.push(card);
    all.warnings.push(...table.warnings);
    all.driverVersion ??= table.driverVersion;
  }
  // Where the failures never end, only the first is sure to be a card.
  if (failed.length === MOST_FAILURES_IN_A_ROW) failed.length = 1;
  reportFailed();
  return all;
}

function* addSlices({ cards, warnings }: CardTable, wanted: Wanted): Dialogue<void> {
  const sliced = cards.filter((card) => card.migEnabled);
  if (sliced.length === 0) return;
  const listing = yield ['-L'];
  const report = parseReport((yield ['-q', '-x']).text);
  for (const card of sliced) {
    // The report on all cards fails when any one is lost.
    const section =
      sectionOf(card, report) ?? sectionOf(card, parseReport((yield ['-q', '-i', String(card.index)]).text));
    card.migDevices = slicesOf(card, listing.text, section, wanted.processes);
    for (const { index, memory } of card.migDevices) {
      if (!memory) warnings.push(unreadable(`GPU ${card.index} slice ${index}`, '`nvidia-smi -q` does not give it'));
    }
  }
}

/** Null where the driver is too old to say; undefined where it failed, and is worth asking again. */
function* askCudaVersion(): Dialogue<number | null | undefined> {
  const version = cudaVersionIn((yield ['--version']).text);
  if (version !== null) return version;
  const report = yield ['-q', '-d', 'MEMORY'];
  if (report.status === 0) return cudaVersionIn(report.text);
  return cudaVersionIn(report.text) ?? cudaVersionIn((yield []).text) ?? undefined;
}

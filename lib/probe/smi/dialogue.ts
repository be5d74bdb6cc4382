// The questions that make up one reading. Each `yield` is a run of nvidia-smi, so that the same steps serve
// `snapshot()` and `snapshotSync()`.
import { shorten } from '../../text/printable';
import { unknownDevice } from '../device';
import { explainStatus } from '../driver-status';
import type { Answer, Wanted } from '../source';
import type { Device } from '../types';
import { cudaVersionIn, lines } from './cells';
import { parseReport } from './report';
import { slicesOf } from './slices';
import { type CardTable, CSV, cardFields, OPTIONAL, PROCESS_QUERY, parseCards, parseProcesses } from './tables';

export interface Output {
  status: number;
  /** Standard output, where nvidia-smi also prints its errors. */
  text: string;
  errors: string;
}

export type Dialogue<T> = Generator<string[], T, Output>;

/** What is worth knowing at the next reading. */
export interface Memo {
  unknownFields: Set<string>;
  cuda?: { driverVersion: string | null; version: number | null };
}

const UNKNOWN_FIELD = 2;
const NO_DEVICES = 6;
const NO_DRIVER = [9, 12, 18];
const MOST_FAILURES_IN_A_ROW = 8;
const MOST_CARDS = 64;

export function* readAll(path: string, wanted: Wanted, memo: Memo): Dialogue<Answer> {
  // Processes before memory, for the reason given in native/session.cc.
  const listed = wanted.processes ? yield [PROCESS_QUERY, CSV] : undefined;
  let { output, table } = yield* queryCards(wanted, memo);
  if (output.status !== 0 && ![UNKNOWN_FIELD, NO_DEVICES, ...NO_DRIVER].includes(output.status)) {
    table = yield* queryEachCard(wanted, memo);
  } else if (listed?.status === 0) {
    for (const card of table.cards) card.processes = card.uuid ? parseProcesses(listed.text, card.uuid) : null;
  }

  const { cards: devices, driverVersion, warnings } = table;
  const noCards = output.status === NO_DEVICES || (output.status === 0 && output.text.trim() === '');
  if (!noCards && !devices.some((card) => card.uuid ?? card.name ?? card.memory)) {
    return { failures: [{ path, missing: false, ...explain(output) }] };
  }
  yield* addSlices(devices, wanted);
  if (memo.cuda?.driverVersion !== driverVersion) memo.cuda = { driverVersion, version: yield* askCudaVersion() };
  const cudaVersion = memo.cuda.version;
  const snapshot = { source: 'nvidia-smi' as const, simulated: false, driverVersion, cudaVersion, devices, warnings };
  return { failures: [], found: { path, snapshot } };
}

function explain({ status, text, errors }: Output): { cause: string; remedy: string } {
  const said = `it said "${shorten(lines(`${text}\n${errors}`).slice(0, 2).join(' '), 200)}"`;
  if (status === 0) return { cause: `${said}, which is no table of cards`, remedy: 'Check that it is nvidia-smi.' };
  const { cause, remedy } = explainStatus(status);
  return { cause: `${cause}; ${said}`, remedy };
}

// One unknown field fails the whole query, and the driver's version does not tell which fields there are.
function* queryCards(wanted: Wanted, memo: Memo, only: string[] = []): Dialogue<{ output: Output; table: CardTable }> {
  for (;;) {
    const fields = cardFields(wanted.telemetry, memo.unknownFields);
    const output = yield [`--query-gpu=${fields.join(',')}`, CSV, ...only];
    const optional = OPTIONAL.filter((field) => fields.includes(field));
    const culprit = optional.find((field) => output.text.includes(`"${field}"`)) ?? optional[0];
    if (output.status !== UNKNOWN_FIELD || !culprit) {
      return { output, table: parseCards(output.text, fields, wanted.telemetry) };
    }
    memo.unknownFields.add(culprit);
  }
}

// A lost card fails a query for all cards, while the others still answer one at a time.
function* queryEachCard(wanted: Wanted, memo: Memo): Dialogue<CardTable> {
  const all: CardTable = { cards: [], driverVersion: null, warnings: [] };
  let failed: { index: number; cause: string; remedy: string }[] = [];
  const reportFailed = () => {
    for (const { index, cause, remedy } of failed) {
      all.cards.push(unknownDevice(index));
      all.warnings.push({ code: 'DEVICE_UNREADABLE', message: `GPU ${index} cannot be read: ${cause}. ${remedy}` });
    }
    failed = [];
  };

  for (let index = 0; index < MOST_CARDS && failed.length < MOST_FAILURES_IN_A_ROW; index++) {
    const only = ['-i', String(index)];
    const listed = wanted.processes ? yield [PROCESS_QUERY, CSV, ...only] : undefined;
    const { output, table } = yield* queryCards(wanted, memo, only);
    if (output.status === NO_DEVICES || output.status === UNKNOWN_FIELD) break;
    const card = table.cards.find((candidate) => candidate.index === index);
    if (!card) {
      failed.push({ index, ...explain(output) });
      continue;
    }
    reportFailed();
    if (listed?.status === 0 && card.uuid) card.processes = parseProcesses(listed.text, card.uuid);
    all.cards.push(card);
    all.warnings.push(...table.warnings);
    all.driverVersion ??= table.driverVersion;
  }
  // Where the failures never end, only the first is sure to be a card.
  if (failed.length === MOST_FAILURES_IN_A_ROW) failed.length = 1;
  reportFailed();
  return all;
}

function* addSlices(cards: Device[], wanted: Wanted): Dialogue<void> {
  const sliced = cards.filter((card) => card.migEnabled);
  if (sliced.length === 0) return;
  const listing = yield ['-L'];
  let report = parseReport((yield ['-q', '-x']).text);
  if (report.length === 0) report = parseReport((yield ['-q']).text);
  for (const card of sliced) card.migDevices = slicesOf(card, listing.text, report, wanted.processes);
}

function* askCudaVersion(): Dialogue<number | null> {
  return cudaVersionIn((yield ['--version']).text) ?? cudaVersionIn((yield ['-q', '-d', 'MEMORY']).text);
}

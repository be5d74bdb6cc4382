// The format of `--record`: JSON Lines, a header and then one entry for each thing that happened. A live run builds its
// own recording from the same entries, so the file gives the verdict that the run gave.
import { messageOf } from '../../errors';
import * as check from '../../options/check';
import { maskedUrl, withMaskedUrls } from '../../text/url';
import { DEFAULT_LIMITS } from '../limits';
import { chooseCards, emptyRecording, type Recording, type Series } from '../recording';
import { Column } from '../trace';
import type { SeenProcess } from '../types';
import { badLine } from './bad-line';
import type { FileReader } from './lines';
import type { OutputKind } from './output-file';

const { arrayOf, oneOf, orElse, orNull, stored, text } = check;
const amount = check.number(0);
const limit = check.satisfying<number>('a number above 0', (value) => Number.isFinite(value) && (value as number) > 0);

// Earlier versions recorded a URL's query, so text is masked as it is read.
const maskedText: check.Check<string> = (value, field) => withMaskedUrls(text(value, field));
const maskedTarget: check.Check<string> = (value, field) =>
  /^\s*https?:/i.test(text(value, field)) ? maskedUrl(value as string) : maskedText(value, field);

const common = {
  format: oneOf(['vramkit-leak']),
  startedAt: text,
  label: orNull(maskedText),
  target: orNull(maskedTarget),
  simulated: check.boolean,
};
const limits = { maxPeakPercent: limit, maxSlopeMiBPerMin: limit, maxRecoveryPercent: limit, warmupMs: amount };

const checkHeaderV1 = stored({ ...common, limits: stored(limits) });
const checkHeaderV2 = stored({
  ...common,
  version: (value): 2 => {
    if (value !== 2) throw new Error(`this vramkit reads versions 1 and 2, not ${JSON.stringify(value)}; upgrade it`);
    return value;
  },
  limits: stored({ ...limits, maxFailedPercent: amount, recoveryFrom: oneOf(['level', 'baseline']) }),
});

function checkHeader(value: unknown, field: string): Header {
  if (check.record(value, 'the line').version !== 1) return checkHeaderV2(value, field);
  // Version 1 does not say what `recovery` is measured from. A limit of the user's own, or the preset's route, shows it.
  const header = checkHeaderV1(value, field);
  const asked = header.limits.maxRecoveryPercent !== 20 || /\/v2\/transcribe(\?|$)/.test(header.target ?? '');
  const recoveryFrom = asked ? 'baseline' : 'level';
  return { ...header, version: 2, limits: { ...DEFAULT_LIMITS, ...header.limits, recoveryFrom } };
}

const checkReading = stored({
  label: text,
  index: orNull(amount),
  uuid: orNull(text),
  usedBytes: amount,
  totalBytes: orNull(amount),
  processes: orElse(arrayOf(stored({ pid: amount, name: orNull(text) })), undefined),
});

const checkRequests = stored({
  sent: amount,
  passed: amount,
  failed: amount,
  dropped: amount,
  latency: orNull(stored({ meanMs: amount, p50Ms: amount, p95Ms: amount, maxMs: amount })),
  failures: arrayOf(stored({ cause: maskedText, count: amount })),
});

const MOMENTS = ['load-end', 'rest-end', 'restart', 'end'] as const;
const REMARKS = ['doubt', 'note'] as const;
const checkType = stored({ type: oneOf(['sample', 'peak', ...MOMENTS, ...REMARKS]) });
const checkMoment = stored({ atMs: amount });
const checkRemark = stored({ message: maskedText });
const checkReadings = stored({ atMs: amount, cards: arrayOf(checkReading) });
const checkCounts = stored({ ooms: orElse(orNull(amount), undefined), requests: orElse(checkRequests, undefined) });

function checkEntry(value: unknown, field: string): Entry {
  const { type } = checkType(value, field);
  if (type === 'sample') return { type, ...checkReadings(value, field), ...checkCounts(value, field) };
  if (type === 'peak') return { type, ...checkReadings(value, field) };
  return type === 'doubt' || type === 'note'
    ? { type, ...checkRemark(value, field) }
    : { type, ...checkMoment(value, field) };
}

export type Header = ReturnType<typeof checkHeaderV2>;
export type Reading = Omit<ReturnType<typeof checkReading>, 'processes'> & { processes?: SeenProcess[] };
export type Entry =
  | ({ type: 'sample'; atMs: number; cards: Reading[] } & Partial<ReturnType<typeof checkCounts>>)
  /** Readings from between the samples, each higher than any before it on its card. */
  | { type: 'peak'; atMs: number; cards: Reading[] }
  | { type: (typeof MOMENTS)[number]; atMs: number }
  | { type: (typeof REMARKS)[number]; message: string };

/** What `record` may replace. Every version's header begins with the format's name. */
export const RECORDING_OUTPUT: OutputKind = {
  name: 'a recording',
  matches: (head) => head.startsWith('{"format":"vramkit-leak",'),
};

export function beginRecording({ label, target, simulated, limits }: Header): Recording {
  return emptyRecording({ label, target, simulated, limits });
}

export function applyEntry(recording: Recording, entry: Entry): void {
  if (entry.type === 'load-end') recording.loadEndMs = entry.atMs;
  if (entry.type === 'rest-end') recording.restEndMs = entry.atMs;
  if (entry.type === 'restart') recording.restartsMs.push(entry.atMs);
  if (entry.type === 'doubt') recording.doubts.push(entry.message);
  if (entry.type === 'note') recording.notes.push(entry.message);
  if (entry.type === 'peak') {
    for (const card of entry.cards) seriesFor(recording, card).peakBytes = card.usedBytes;
  }
  if (entry.type !== 'sample') return;
  recording.ooms = entry.ooms;
  recording.requests = entry.requests ?? null;
  for (const card of entry.cards) {
    const series = seriesFor(recording, card);
    series.atMs.push(entry.atMs);
    series.usedBytes.push(card.usedBytes);
    if (card.processes) series.processes ??= new Map();
    for (const process of card.processes ?? []) series.processes?.set(process.pid, process);
  }
}

function seriesFor(recording: Recording, { label, index, uuid, totalBytes }: Reading): Series {
  let series = recording.series.find((known) => (known.uuid ?? known.label) === (uuid ?? label));
  if (!series) {
    series = { label, index, uuid, atMs: new Column(), usedBytes: new Column(), totalBytes };
    recording.series.push(series);
  }
  series.totalBytes = Math.max(series.totalBytes ?? 0, totalBytes ?? 0) || null;
  return series;
}

const CUT_OFF =
  'The recording stops short: the run was killed, or is still going. Judge the recording of a run that has finished.';

/** `device` is the card to judge. Default: all. */
export function journalReader(device?: number | string): FileReader {
  let recording: Recording | undefined;
  let [lastMs, ended] = [0, false];
  return {
    read(source, line, unfinished) {
      if (source.trim() === '') return;
      let json: unknown;
      try {
        json = JSON.parse(source);
      } catch {
        if (recording && unfinished) return;
        // The parser's own message is left out, because it quotes the line, which may hold a URL's query.
        throw badLine(line, 'not one JSON object, as --record writes on each line');
      }
      if (!recording) {
        recording = beginRecording(parsed(checkHeader, json, line));
        return;
      }
      const entry = parsed(checkEntry, json, line);
      if (entry.type === 'sample') {
        if (entry.atMs < lastMs) throw badLine(line, 'time goes backwards');
        lastMs = entry.atMs;
      }
      ended ||= entry.type === 'end';
      applyEntry(recording, entry);
    },
    finish() {
      if (!recording) throw badLine(1, 'the file is empty');
      if (!ended) recording.doubts.push(CUT_OFF);
      return recording.series.length > 0 ? { ...recording, series: chooseCards(recording.series, device) } : recording;
    },
  };
}

function parsed<T>(read: check.Check<T>, json: unknown, line: number): T {
  try {
    return read(json, '');
  } catch (error) {
    throw badLine(line, `not what --record writes (${messageOf(error)})`);
  }
}

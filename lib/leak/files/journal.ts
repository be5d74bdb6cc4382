// The format of `--record`: JSON Lines, a header and then one entry for each thing that happened. A live run builds its
// own recording from the same entries, so the file gives the verdict that the run gave.
import * as v from 'valibot';
import { messageOf } from '../../errors';
import { DEFAULT_LIMITS } from '../limits';
import { emptyRecording, type Recording, type Series } from '../recording';
import { Column } from '../trace';
import { badLine } from './bad-line';
import type { FileReader } from './lines';

const amount = v.pipe(v.number(), v.finite(), v.minValue(0));
const limit = v.pipe(amount, v.gtValue(0));

const common = {
  format: v.literal('vramkit-leak'),
  startedAt: v.string(),
  label: v.nullable(v.string()),
  target: v.nullable(v.string()),
  simulated: v.boolean(),
};
const limits = { maxPeakPercent: limit, maxSlopeMiBPerMin: limit, maxRecoveryPercent: limit, warmupMs: amount };

const Header = v.object({
  ...common,
  version: v.literal(2, (issue) => `this vramkit reads versions 1 and 2, not ${issue.received}; upgrade it`),
  limits: v.object({ ...limits, maxFailedPercent: amount, recoveryFrom: v.picklist(['level', 'baseline']) }),
});

/** Version 1 does not say what `recovery` is measured from. A limit of the user's own, or the preset's route, shows it. */
const HeaderV1 = v.pipe(
  v.object({ ...common, version: v.literal(1), limits: v.object(limits) }),
  v.transform((header): Header => {
    const asked = header.limits.maxRecoveryPercent !== 20 || /\/v2\/transcribe(\?|$)/.test(header.target ?? '');
    const recoveryFrom = asked ? 'baseline' : 'level';
    return { ...header, version: 2, limits: { ...DEFAULT_LIMITS, ...header.limits, recoveryFrom } };
  }),
);

const Reading = v.object({
  label: v.string(),
  index: v.nullable(amount),
  uuid: v.nullable(v.string()),
  usedBytes: amount,
  totalBytes: v.nullable(amount),
});

const Requests = v.object({
  sent: amount,
  passed: amount,
  failed: amount,
  dropped: amount,
  latency: v.nullable(v.object({ meanMs: amount, p50Ms: amount, p95Ms: amount, maxMs: amount })),
  failures: v.array(v.object({ cause: v.string(), count: amount })),
});

const Entry = v.variant('type', [
  v.object({
    type: v.literal('sample'),
    atMs: amount,
    cards: v.array(Reading),
    ooms: v.nullish(amount),
    requests: v.optional(Requests),
  }),
  // Readings from between the samples, each higher than any before it on its card.
  v.object({ type: v.literal('peak'), atMs: amount, cards: v.array(Reading) }),
  v.object({ type: v.picklist(['load-end', 'rest-end', 'restart', 'end']), atMs: amount }),
  v.object({ type: v.picklist(['doubt', 'note']), message: v.string() }),
]);

export type Header = v.InferOutput<typeof Header>;
export type Reading = v.InferOutput<typeof Reading>;
export type Entry = v.InferOutput<typeof Entry>;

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

export function journalReader(): FileReader {
  let recording: Recording | undefined;
  let [lastMs, ended] = [0, false];
  return {
    read(text, line, unfinished) {
      if (text.trim() === '') return;
      let json: unknown;
      try {
        json = JSON.parse(text);
      } catch (error) {
        if (recording && unfinished) return;
        throw badLine(line, `not one JSON object, as --record writes on each line (${messageOf(error)})`);
      }
      if (!recording) {
        recording = beginRecording(
          parsed((json as { version?: unknown } | null)?.version === 1 ? HeaderV1 : Header, json, line),
        );
        return;
      }
      const entry = parsed(Entry, json, line);
      if (entry.type === 'sample') {
        if (entry.atMs < lastMs) throw badLine(line, 'time goes backwards');
        lastMs = entry.atMs;
      }
      ended ||= entry.type === 'end';
      applyEntry(recording, entry);
    },
    finish() {
      if (!recording) throw badLine(1, 'the file is empty');
      if (!ended) recording.notes.push('The recording stops short: the run was killed, or is still going.');
      return recording;
    },
  };
}

function parsed<S extends v.GenericSchema>(schema: S, json: unknown, line: number): v.InferOutput<S> {
  const result = v.safeParse(schema, json);
  if (result.success) return result.output;
  const [issue] = result.issues;
  throw badLine(line, `not what --record writes (${v.getDotPath(issue) ?? 'the line'}: ${issue.message})`);
}

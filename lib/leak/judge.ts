// From a recording to a verdict. Pure: a live run, a file and `analyzeLeak` all end here.
import { formatDuration, plural } from '../text/quantities';
import { restartsIn } from './absence';
import { cacheOf, oomGate, peakGate, recoveryGate } from './gates';
import { type Recording, type Series, traceOf } from './recording';
import { isGrowing, slopeGate } from './slope-gate';
import { Trace } from './trace';
import type { CardReport, Gate, LeakReport, RequestReport } from './types';

const SEVERITY = { skipped: 0, pass: 1, inconclusive: 2, fail: 3 };

interface Card extends Pick<Series, 'label' | 'peakBytes' | 'processes'> {
  trace: Trace;
}

export function judge(recording: Recording): LeakReport {
  const cards = recording.series.map((one) => ({ ...one, trace: traceOf(one) }));
  return judgeTraces(cards, recording);
}

/** As `judge`, with these in place of the recording's series. */
export function judgeTraces(traces: readonly Card[], recording: Recording): LeakReport {
  const { label, target, simulated, limits, loadEndMs, requests } = recording;
  const emptiedMs = recording.restartsMs.length > 0 ? [] : traces.flatMap(({ trace }) => restartsIn(trace));
  const restartsMs = [...recording.restartsMs, ...emptiedMs].sort((a, b) => a - b);
  const cards = traces.map((card) => judgeCard(card, { ...recording, restartsMs }));
  const noCard = { label: '', trace: Trace.of([], () => null) };
  const gates = worstGates(cards.length > 0 ? cards : [judgeCard(noCard, recording)]);
  const doubts = [
    ...recording.doubts,
    ...emptiedMs
      .slice(0, 1)
      .map((atMs) => `The card emptied after ${formatDuration(atMs)} and filled again: a restart.`),
    ...requestDoubts(requests, limits.maxFailedPercent),
  ];
  const statuses = gates.map(({ status }) => status);
  const unsure = doubts.length > 0 || statuses.includes('inconclusive');
  const slopes = cards.flatMap(({ slopeMiBPerMin }) => slopeMiBPerMin ?? []);
  const dropped = requests?.dropped
    ? [
        `The load fell short by ${plural(requests.dropped, 'request')}: too many were in flight, or the sender fell behind.`,
      ]
    : [];
  return {
    version: 1,
    verdict: statuses.includes('fail') ? 'fail' : unsure ? 'inconclusive' : 'pass',
    slopeMiBPerMin: slopes.length > 0 ? Math.max(...slopes) : null,
    gates,
    cards,
    doubts,
    notes: [...recording.notes, ...dropped],
    label,
    target,
    simulated,
    warmupMs: limits.warmupMs,
    loadEndMs,
    durationMs: Math.max(loadEndMs ?? 0, ...traces.map(({ trace }) => trace.at(-1)?.atMs ?? 0)),
    requests,
  };
}

function judgeCard({ label, trace, peakBytes: between, processes }: Card, recording: Recording): CardReport {
  const { limits, loadEndMs, restartsMs, ooms } = recording;
  const { totalBytes } = trace;
  const peakBytes = between === undefined ? trace.peakBytes : Math.max(between, trace.peakBytes ?? 0);
  const finding = slopeGate(trace, limits, loadEndMs, restartsMs);
  const { gate: slope, trend, rSquared } = finding;
  const cacheBytes = cacheOf(trace, finding, loadEndMs);
  const recovery = recoveryGate(trace, slope, cacheBytes, recording);

  let timeToFullMs: number | null = null;
  if (
    trend &&
    totalBytes !== null &&
    isGrowing(slope.value ?? 0, trend.marginMiBPerMin) &&
    trend.toBytes > trend.fromBytes
  ) {
    const bytesPerMs = (trend.toBytes - trend.fromBytes) / (trend.toMs - trend.fromMs);
    const fullAtMs = trend.toMs + (totalBytes - trend.toBytes) / bytesPerMs;
    timeToFullMs = Math.max(0, Math.round(fullAtMs - (loadEndMs ?? trace.at(-1)?.atMs ?? 0)));
  }
  return {
    label,
    gates: [peakGate(peakBytes, trace, limits.maxPeakPercent), slope, oomGate(ooms), recovery],
    sampleCount: trace.length,
    processes: processes ? [...processes.values()] : null,
    totalBytes,
    baselineBytes: trace.at(0)?.usedBytes ?? null,
    cacheBytes,
    peakBytes,
    finalBytes: trace.at(-1)?.usedBytes ?? null,
    slopeMiBPerMin: slope.value,
    trend,
    rSquared,
    timeToFullMs,
  };
}

function worstGates(cards: readonly CardReport[]): Gate[] {
  const worstFirst = (a: Gate, b: Gate) => SEVERITY[b.status] - SEVERITY[a.status] || (b.value ?? 0) - (a.value ?? 0);
  const all = cards.flatMap(({ gates }) => gates).sort(worstFirst);
  return (cards[0]?.gates ?? []).map(({ name }) => all.find((gate) => gate.name === name) as Gate);
}

function requestDoubts(requests: RequestReport | null, maxFailedPercent: number): string[] {
  if (!requests) return [];
  const { sent, passed, failed, failures } = requests;
  if (100 * failed <= maxFailedPercent * (passed + failed)) return passed === 0 ? ['No request was answered.'] : [];
  const share = failed > passed ? 'Most requests' : `More than ${maxFailedPercent}% of the requests`;
  return [`${share} failed: ${failed} of ${sent}, chiefly with ${failures[0]?.cause}.`];
}

// The words that the terminal, the page and the XML share.
import { isGrowing } from '../../leak/slope-gate';
import type { CardReport, Gate, LeakReport, RequestReport } from '../../leak/types';
import { formatBytes, formatDuration, MiB, plural } from '../../text/quantities';

export type Fact = [name: string, value: string];

const MOST_NAMES = 12;

function quantity(value: number, unit: Gate['unit']): string {
  if (unit === 'errors') return plural(value, 'error');
  // Adding 0 turns -0 into 0.
  return `${Number(value.toFixed(1)) + 0}${unit === '%' ? '' : ' '}${unit}`;
}

export const figureOf = ({ value, unit }: Gate) => (value === null ? '' : quantity(value, unit));

export const limitOf = ({ limit, unit }: Gate) =>
  unit === 'errors' ? 'none' : `below ${limit}${unit === '%' ? '' : ' '}${unit}`;

export const breachOf = (gate: Gate) => `${figureOf(gate)} (allowed: ${limitOf(gate)})`;

/** Growth that is under the limit still fills the card in the end. Of several cards, the first to be full is named. */
function growthOf(cards: readonly CardReport[]): string | null {
  const growing = cards.filter(
    ({ slopeMiBPerMin, trend }) => trend && isGrowing(slopeMiBPerMin ?? 0, trend.marginMiBPerMin),
  );
  const untilFull = ({ timeToFullMs }: CardReport) => timeToFullMs ?? Number.MAX_VALUE;
  const [card] = growing.sort(
    (a, b) => untilFull(a) - untilFull(b) || (b.slopeMiBPerMin ?? 0) - (a.slopeMiBPerMin ?? 0),
  );
  if (!card) return null;
  const slope = card.slopeMiBPerMin ?? 0;
  const rate = `${Number(slope < 1 ? slope.toPrecision(2) : slope.toFixed(1))} MiB/min`;
  const end =
    card.timeToFullMs === null
      ? `That is ${formatBytes(slope * 24 * 60 * MiB)} a day, on a card of unknown size.`
      : `At that rate the card is full in ${formatDuration(card.timeToFullMs)}.`;
  return `Within the limit, but ${card.label} grows by ${rate}. ${end}`;
}

/** Why the verdict is what it is, in one line. */
export function reasonOf({ verdict, gates, doubts, cards }: LeakReport): string {
  if (verdict === 'pass') {
    const passed = gates.filter(({ status }) => status === 'pass').map(({ name }) => name);
    return `${growthOf(cards) ?? 'No leak found.'} Passed: ${passed.join(', ')}.`;
  }
  if (verdict === 'inconclusive' && doubts[0]) return doubts[0];
  const deciding = gates.filter(({ status }) => status === verdict);
  return deciding.map((gate) => `${gate.name}: ${verdict === 'fail' ? breachOf(gate) : gate.message}.`).join(' ');
}

export function cardFacts(card: CardReport): Fact[] {
  const facts: Fact[] = [
    ['baseline', formatBytes(card.baselineBytes)],
    ...(card.cacheBytes ? [['cache', formatBytes(card.cacheBytes)] as Fact] : []),
    ['peak', formatBytes(card.peakBytes)],
    ['final', formatBytes(card.finalBytes)],
    ['readings', String(card.sampleCount)],
  ];
  if (card.rSquared !== null) facts.push(['plain line R²', card.rSquared.toFixed(2)]);
  if (card.timeToFullMs !== null) facts.push(['full in', formatDuration(card.timeToFullMs)]);
  return facts;
}

/** The processes on a card, by which a reader can tell whether the server under test was there. */
export function processFacts({ processes }: CardReport): Fact[] {
  if (!processes) return [];
  const names = processes.slice(0, MOST_NAMES).map(({ pid, name }) => `${name ?? 'unknown'} (pid ${pid})`);
  const more = processes.length > MOST_NAMES ? `, and ${processes.length - MOST_NAMES} more` : '';
  return [['processes', names.join(', ') + more || 'none listed']];
}

export function requestFacts({ sent, passed, failed, dropped, latency, failures }: RequestReport): Fact[] {
  const facts: Fact[] = [
    ['requests', `${sent} sent, ${passed} passed, ${failed} failed${dropped ? `, ${dropped} dropped` : ''}`],
  ];
  if (latency) {
    const [mean, p50, p95, max] = [latency.meanMs, latency.p50Ms, latency.p95Ms, latency.maxMs].map(formatDuration);
    facts.push(['latency', `mean ${mean}, p50 ${p50}, p95 ${p95}, max ${max}`]);
  }
  if (failed > 0) facts.push(['failures', failures.map(({ cause, count }) => `${count} × ${cause}`).join('; ')]);
  return facts;
}

/** What was tested, and for how long. */
export function subjectOf({ label, target, durationMs, simulated }: LeakReport): string {
  return [label, target, formatDuration(durationMs), simulated && 'simulated GPUs'].filter(Boolean).join(' · ');
}

// From the stamps of one card's rows to the times at which they were read.
import { paceAround } from '../../trace';
import { badLine } from '../bad-line';
import { DAY_MS, HOUR_MS } from './timestamps';

export const isNewestFirst = (atMs: Float64Array) =>
  atMs.reduce((sum, ms, row) => sum + Math.sign(ms - (atMs[row - 1] ?? ms)), 0) < 0;

/** Puts both columns in order of time, in place, and returns notes for the report. */
export function straighten(
  atMs: Float64Array,
  usedBytes: Float64Array,
  local: boolean,
  lineOf: (ms: number) => number,
): string[] {
  if (isNewestFirst(atMs)) for (const column of [atMs, usedBytes]) column.reverse();
  const notes = followClock(atMs, local, lineOf);
  spreadTies(atMs);
  return notes;
}

function followClock(atMs: Float64Array, local: boolean, lineOf: (ms: number) => number): string[] {
  const notes = new Set<string>();
  let [shiftMs, previousMs] = [0, atMs[0] as number];
  atMs.forEach((ms, row) => {
    const stepMs = ms - previousMs;
    if (stepMs < 0) {
      if (stepMs < -HOUR_MS || stepMs + HOUR_MS > Math.max(HOUR_MS / 12, 3 * paceAround(atMs, row))) {
        throw badLine(
          lineOf(ms),
          'time goes backwards. Sort the rows by time, or split the log where the clock changed',
        );
      }
      shiftMs += HOUR_MS;
      notes.add('The clock went back an hour during the log. Times count what passed.');
    } else if (local && stepMs >= HOUR_MS && isSummerTime(ms, stepMs - HOUR_MS, paceAround(atMs, row))) {
      shiftMs -= HOUR_MS;
      notes.add('The clock went forward an hour during the log. Times count what passed.');
    }
    previousMs = ms;
    atMs[row] = ms + shiftMs;
  });
  return [...notes];
}

/** An hour without rows is a gap, unless it is the hour that clocks skip: at night, on the hour, with no row missing. */
function isSummerTime(ms: number, stepMs: number, paceMs: number): boolean {
  return paceMs < HOUR_MS / 2 && stepMs <= 2 * paceMs && ms % HOUR_MS <= stepMs && ms % DAY_MS < 5 * HOUR_MS;
}

/** Readings share a stamp where it is coarser than their pace. They were taken evenly through that tick. */
function spreadTies(atMs: Float64Array): void {
  let [tickMs, ties] = [Infinity, 0];
  atMs.forEach((ms, row) => {
    const stepMs = ms - (atMs[row - 1] ?? -Infinity);
    if (stepMs === 0) ties += 1;
    else tickMs = Math.min(tickMs, stepMs);
  });
  if (ties < atMs.length / 10 || tickMs === Infinity) return;
  const sizeAt = (start: number) => {
    let end = start;
    while (end < atMs.length && atMs[end] === atMs[start]) end++;
    return end - start;
  };
  for (let start = 0, before = 0; start < atMs.length; start += before) {
    // The log begins and ends part of the way through a tick.
    const size = sizeAt(start);
    const slots = Math.max(size, start === 0 ? sizeAt(size) : start + size === atMs.length ? before : 0);
    const [fromMs, missed] = [atMs[start] as number, start === 0 ? slots - size : 0];
    for (let at = 0; at < size; at++) atMs[start + at] = fromMs + (tickMs * (missed + at)) / slots;
    before = size;
  }
}

// Readings at a fixed pace can keep step with the requests, and then always fall between them. So the peak is looked
// for apart, at random times.
import { pauseUntil } from '../waiting';
import type { Gauge, Look } from './gauge';
import type { Recorder } from './recorder';

/** Where a look is slow, the pause after it is this many times as long, so that it does not slow what it watches. */
const PAUSE_PER_LOOK = 4;

/** Records each new high until `signal` aborts. */
export async function watchPeak(gauge: Gauge, recorder: Recorder, signal: AbortSignal): Promise<void> {
  const { peakIntervalMs } = gauge;
  if (peakIntervalMs === null) return;
  const highs = new Map<string, number>();
  while (!signal.aborted) {
    const startMs = performance.now();
    // A driver that fails is reported with the regular readings.
    const { cards } = await gauge.read(signal).catch((): Look => ({ cards: [] }));
    const higher = cards.filter(({ label, usedBytes }) => usedBytes > (highs.get(label) ?? -1));
    for (const { label, usedBytes } of higher) highs.set(label, usedBytes);
    if (higher.length > 0) {
      recorder.add({ type: 'peak', atMs: recorder.nowMs, cards: higher.map(({ processes, ...reading }) => reading) });
    }
    const lookMs = performance.now() - startMs;
    // Capped, because a look also seems slow when the load has blocked this thread.
    const meanMs = Math.min(4 * peakIntervalMs, Math.max(peakIntervalMs, PAUSE_PER_LOOK * lookMs));
    await pauseUntil(performance.now() + 2 * meanMs * Math.random(), signal);
  }
}

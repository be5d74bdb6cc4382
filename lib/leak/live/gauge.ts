import { VramkitError } from '../../errors';
import { visibleDevices } from '../../leases/index';
import { snapshot } from '../../probe';
import type { Snapshot } from '../../probe/types';
import type { Plan } from '../plan';
import { type Card, cardsOf, TreeShare } from './cards';
import { readMetrics } from './metrics-page';

/** Where the readings of a run come from. */
export interface Gauge {
  simulated: boolean;
  notes: string[];
  /** The mean time between looks for the peak. Null when there is no card to fill. */
  peakIntervalMs: number | null;
  read(signal: AbortSignal): Promise<Card[]>;
}

const STAND_IN = { label: 'server RAM (process_resident_memory_bytes)', index: null, uuid: null, totalBytes: null };
const LOOPBACK = /^(localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\])$/;

/** Under `vramkit run`, a command that the test starts has the lease's cards, and the others are other jobs'. */
function leasedUuids(plan: Plan, first: Snapshot): (string | null)[] {
  const isLeased = process.env.VRAMKIT_LEASE && plan.command && plan.device === undefined;
  return isLeased ? visibleDevices(first).map(({ device }) => device.uuid) : [];
}

/** The GPUs, or where there are none, the server's own figure for its RAM. `pidOf` gives the process that is watched. */
export async function openGauge(plan: Plan, pidOf: () => number | undefined, signal: AbortSignal): Promise<Gauge> {
  const { probe = { snapshot }, device, metrics, service, wholeCard } = plan;
  const first = await probe.snapshot({ signal });
  const warnings = first.warnings.map(({ message }) => message);

  if (cardsOf(first, device).length > 0) {
    const host = service?.url.hostname ?? 'localhost';
    const remote = LOOPBACK.test(host) ? [] : [`The cards are this machine's: make sure that ${host} runs on them.`];
    const leased = leasedUuids(plan, first);
    let share: TreeShare | undefined;
    return {
      simulated: first.simulated,
      notes: [...warnings, ...remote],
      // Each look through nvidia-smi starts processes.
      peakIntervalMs: first.source === 'nvidia-smi' ? 1000 : 25,
      async read(signal) {
        const [cards, pid] = [cardsOf(await probe.snapshot({ fresh: true, signal }), device), pidOf()];
        if (wholeCard && leased.length > 0) return cards.filter(({ uuid }) => leased.includes(uuid));
        if (pid === undefined || wholeCard) return cards;
        share ??= new TreeShare(pid);
        return share.of(cards);
      },
    };
  }

  const unreadable = (remedy: string) =>
    new VramkitError('NO_DEVICES', [`no GPU's memory can be read, and ${remedy}.`, ...warnings].join(' '));
  if (!metrics) throw unreadable("the server's RAM cannot stand in without a metrics page (--metrics-url)");
  return {
    simulated: false,
    peakIntervalMs: null,
    notes: ["No GPU's memory can be read, so the server's RAM stands in. This says nothing about its VRAM."],
    async read(signal) {
      const { residentBytes } = await readMetrics(metrics, undefined, signal);
      if (residentBytes === null) throw unreadable('the metrics page has no process_resident_memory_bytes to stand in');
      return [{ ...STAND_IN, usedBytes: residentBytes, processes: null }];
    },
  };
}

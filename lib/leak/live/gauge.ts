// Chooses where the readings of a run come from: the cards, the server's RAM, or nowhere.
import { codeOf, messageOf } from '../../errors';
import { snapshot } from '../../probe';
import type { Snapshot } from '../../probe/types';
import type { Spell } from '../check-options';
import type { Endpoint } from '../load/endpoint';
import { causeOf } from '../load/failure';
import type { Plan } from '../plan';
import { chooseCards, isCard } from '../recording';
import { cardGauge } from './card-gauge';
import { type Card, listCards } from './cards';
import { readMetrics } from './metrics-page';
import { isOnThisMachine } from './this-machine';

/** One look at all that is watched. */
export interface Look {
  cards: Card[];
  /** What could not be read, and what would settle that. A run with such a look cannot pass. */
  doubt?: string;
  /** What a reader of the report should know about these figures. */
  note?: string;
}

export interface Gauge {
  simulated: boolean;
  notes: string[];
  /** Set when it is known from the start that no look will show the memory of the thing under test. */
  blind?: true;
  /** The mean time between looks for the peak. Null when there is no card to fill. */
  peakIntervalMs: number | null;
  /** Rejects only when `signal` aborts. */
  read(signal: AbortSignal): Promise<Look>;
}

const STAND_IN = { label: 'server RAM (process_resident_memory_bytes)', index: null, uuid: null, totalBytes: null };

/** `pidOf` gives the process that is watched. */
export async function openGauge(
  plan: Plan,
  pidOf: () => number | undefined,
  spell: Spell,
  signal: AbortSignal,
): Promise<Gauge> {
  const { probe = { snapshot }, device, pid, command, service, metrics, preset } = plan;
  const orRam = `To judge the server's RAM instead, give ${spell('ram')}${metrics ? '' : ` and ${spell('metricsUrl')}`}.`;
  const withoutCards = (causes: string[], simulated: boolean): Gauge => {
    if (metrics && (plan.ram ?? preset !== undefined)) return ramGauge(metrics);
    const doubt = `No GPU's memory can be read. Run the test where \`vramkit doctor\` finds the card. ${orRam}`;
    return { ...blindGauge(doubt, simulated), notes: causes.map((cause) => `From the driver: ${cause}`) };
  };

  let first: Snapshot;
  try {
    first = await probe.snapshot({ signal, waitForCounters: true });
  } catch (error) {
    if (signal.aborted || codeOf(error) === 'INVALID_OPTION') throw error;
    return withoutCards([messageOf(error)], false);
  }
  const listed = listCards(first);
  // A card that cannot be read may have lost its UUID, so a choice is a mistake only if all the cards can be read.
  if (listed.length > 0 && listed.every(({ memory }) => memory)) chooseCards(listed, device);
  if (!listed.some((card) => card.memory && (device === undefined || isCard(card, device)))) {
    return withoutCards(
      first.warnings.map(({ message }) => message),
      first.simulated,
    );
  }

  const isNamed = device !== undefined || pid !== undefined || command !== undefined;
  if (service && !isNamed && !(await isOnThisMachine(service.url))) {
    if (metrics && plan.ram) return ramGauge(metrics);
    const problem = `${service.url.hostname} is another machine, whose cards cannot be read from here`;
    const remedy = `Run the test there, or say with ${spell('device')} or ${spell('pid')} what to watch here`;
    return blindGauge(`${problem}. ${remedy}. ${orRam}`, first.simulated);
  }
  return cardGauge({ ...plan, probe }, first, pidOf, spell);
}

function blindGauge(doubt: string, simulated: boolean): Gauge {
  return { simulated, notes: [], blind: true, peakIntervalMs: null, read: async () => ({ cards: [], doubt }) };
}

function ramGauge(page: Endpoint): Gauge {
  return {
    simulated: false,
    peakIntervalMs: null,
    notes: ["The server's RAM stands in, as its GPU cannot be read. This says nothing about its VRAM."],
    async read(signal) {
      try {
        const { residentBytes } = await readMetrics(page, undefined, signal);
        if (residentBytes === null) throw new Error('it has no process_resident_memory_bytes');
        return { cards: [{ ...STAND_IN, usedBytes: residentBytes, processes: null }] };
      } catch (error) {
        signal.throwIfAborted();
        const problem = `The server's RAM could not be read from its metrics page: ${causeOf(error)}`;
        return { cards: [], doubt: `${problem}. The page must give that figure for the whole run.` };
      }
    },
  };
}

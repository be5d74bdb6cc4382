// Reads the watched cards, or what one process tree holds on them, and says when any of that cannot be read.
import { messageOf, type Warning } from '../../errors';
import { visibleDevices } from '../../leases/index';
import { isFromCounter } from '../../probe/counter-trust';
import type { Probe, Snapshot } from '../../probe/types';
import type { Spell } from '../check-options';
import { idleOptions, type Plan } from '../plan';
import { isCard } from '../recording';
import { type ListedCard, listCards, readableCards, TreeShare } from './cards';
import type { Gauge, Look } from './gauge';

const MEND = 'Run the test again once `vramkit doctor` finds no fault';

const isAboutUnreadableCard = ({ code }: Warning) => code === 'DEVICE_UNREADABLE';

export const wholeCardRemedy = (spell: Spell) =>
  `On Windows, in WSL2 and in containers the driver often cannot tell: try ${spell('wholeCard')}.`;

const counterNote = (spell: Spell) =>
  `The sizes are from Windows' counters, which can show growth that is not there. Confirm a leak with ${spell('wholeCard')}.`;

/** Under `vramkit run`, a command that the test starts has the lease's cards, and the others are other jobs'. */
function leasedUuids(plan: Plan, first: Snapshot): (string | null)[] {
  const isLeased = process.env.VRAMKIT_LEASE && plan.command && plan.device === undefined;
  return isLeased ? visibleDevices(first).map(({ device }) => device.uuid) : [];
}

/** `first` is a snapshot from before the run. Each card that is watched in it must be readable at every look. */
export function cardGauge(
  plan: Plan & { probe: Probe },
  first: Snapshot,
  pidOf: () => number | undefined,
  spell: Spell,
): Gauge {
  const { probe, device, wholeCard } = plan;
  const leased = leasedUuids(plan, first);
  const isChosen = (card: ListedCard) => device === undefined || isCard(card, device);
  const isLeased = ({ uuid }: ListedCard) => leased.length === 0 || leased.includes(uuid);
  const watched = listCards(first).filter(isChosen).filter(isLeased);
  let share: TreeShare | undefined;

  function lookAt(now: Snapshot): Look {
    const [chosen, pid] = [listCards(now).filter(isChosen), pidOf()];
    const cards = readableCards(wholeCard ? chosen.filter(isLeased) : chosen);
    const lost = watched.filter((one) => !cards.some((card) => (card.uuid ?? card.label) === (one.uuid ?? one.label)));
    // A failing card may be missing from the list altogether, with only a warning to tell of it.
    const isUnlisted = device === undefined && leased.length === 0 && now.warnings.some(isAboutUnreadableCard);
    const names = lost.map(({ label }) => label).join(', ') || (isUnlisted ? 'a card' : '');
    const doubt = names ? lostCards(names, cards.length > 0, spell) : undefined;
    if (pid === undefined || wholeCard) return { cards, doubt };
    share ??= new TreeShare(pid);
    const { shares, unknown } = share.of(cards);
    const [hidden] = unknown.filter((label) => watched.some((card) => card.label === label));
    const untold = hidden && `The driver did not say what process ${pid} holds on ${hidden}. ${wholeCardRemedy(spell)}`;
    const isCounted = shares.some(({ processes }) => processes?.some(isFromCounter));
    return { cards: shares, doubt: doubt ?? untold, note: isCounted ? counterNote(spell) : undefined };
  }

  return {
    simulated: first.simulated,
    notes: [
      // An unreadable card gives a doubt if it is watched, and is of no concern otherwise.
      ...first.warnings.filter((warning) => !isAboutUnreadableCard(warning)).map(({ message }) => message),
      ...(plan.ram ? idleOptions(plan, ['ram'], 'the cards can be read', spell) : []),
    ],
    // Each look through nvidia-smi starts processes.
    peakIntervalMs: first.source === 'nvidia-smi' ? 1000 : 25,
    async read(signal) {
      try {
        return lookAt(await probe.snapshot({ fresh: true, signal }));
      } catch (error) {
        signal.throwIfAborted();
        return { cards: [], doubt: `The driver could not be read (${messageOf(error)}). ${MEND}.` };
      }
    },
  };
}

function lostCards(names: string, othersRemain: boolean, spell: Spell): string {
  const choose = othersRemain ? `, or with ${spell('device')} if the thing under test is on another card` : '';
  return `The memory of ${names} could not be read. ${MEND}${choose}.`;
}

import { arrayOf, boolean, integer, object, oneOf } from '../options/check';
import { LONGEST_TIMER_MS } from '../options/duration';
import { FAULT_OFFSETS, offsetOf, writeWord } from '../probe/simulator/machine-file';

/** What real drivers are known to do. */
export interface Faults {
  /** `missing` and `mismatched` fail every call, and NVML's start. Default: `working`. */
  driver?: 'working' | 'missing' | 'mismatched';
  /** The indices of the cards that have fallen off the bus. */
  lostCards?: number[];
  /** The indices of the cards that need a reset. They can still be read, and take no allocation. */
  cardsNeedingReset?: number[];
  /** How long every call takes. */
  delayMs?: number;
  /** No call returns until this is switched off. */
  stuck?: boolean;
  /** A driver from before NVML's `_v2` calls. */
  oldSymbols?: boolean;
  /** Processes are listed without their memory, as on Windows. */
  unknownSizes?: boolean;
  /** No process is listed, as under WSL2. */
  hideProcesses?: boolean;
  /** Processes are listed by pids that mean nothing here, as in a container. */
  hostPids?: boolean;
  /** How long memory stays in use after its process has ended. */
  returnLagMs?: number;
  /** How long a process's memory shows on the card before the process is listed (some 60 on an H200). */
  listLagMs?: number;
  /** Reading the memory and the processes takes as long as on an H200. */
  realCallTimes?: boolean;
}

const DRIVER_STATUS = { working: 0, missing: 9, mismatched: 18 };

export function playFaults(machine: string, cardCount: number, faults: Faults | undefined): void {
  const { driver, lostCards, cardsNeedingReset, listLagMs, realCallTimes, ...switches } = object({
    driver: oneOf(['working', 'missing', 'mismatched']),
    lostCards: arrayOf(integer(0, cardCount - 1)),
    cardsNeedingReset: arrayOf(integer(0, cardCount - 1)),
    delayMs: integer(0),
    stuck: boolean,
    oldSymbols: boolean,
    unknownSizes: boolean,
    hideProcesses: boolean,
    hostPids: boolean,
    returnLagMs: integer(0),
    listLagMs: integer(0, LONGEST_TIMER_MS),
    realCallTimes: boolean,
  })(faults, 'faults');

  if (driver) writeWord(machine, FAULT_OFFSETS.driverStatus, DRIVER_STATUS[driver]);
  for (let card = 0; card < cardCount; card++) {
    if (lostCards) writeWord(machine, offsetOf(card, 'lost'), Number(lostCards.includes(card)));
    if (cardsNeedingReset) writeWord(machine, offsetOf(card, 'needsReset'), Number(cardsNeedingReset.includes(card)));
    if (listLagMs !== undefined) writeWord(machine, offsetOf(card, 'listLagMs'), listLagMs);
    if (realCallTimes !== undefined) writeWord(machine, offsetOf(card, 'realCallTimes'), Number(realCallTimes));
  }
  for (const [name, value] of Object.entries(switches)) {
    writeWord(machine, FAULT_OFFSETS[name as keyof typeof switches], Number(value));
  }
}

import { constants } from 'node:os';

/** As a shell reports it. */
export const statusOfSignal = (signal: NodeJS.Signals) => 128 + constants.signals[signal];

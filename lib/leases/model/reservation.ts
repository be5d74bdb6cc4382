/** How much memory a request wants on each of its devices. */
export type Amount =
  | { kind: 'sized'; bytes: number }
  /** The request gave no `vram`. `minFreeBytes` is the least free memory that it accepts, or null for the default. */
  | { kind: 'unsized'; minFreeBytes: number | null };

/**
 * An amount with its state. It is never changed in place, so that an earlier reading of the ledger stays as it was
 * read.
 */
export type Reservation = Amount & {
  /** `allocated` means that the job has taken all the memory that it will, so the rest is available to others. */
  state: 'waiting' | 'granted' | 'allocated';
  /** Increases whenever the amount changes. */
  revision: number;
};

/** The bytes that an amount keeps from other requests. */
export const reservedBytes = (amount: Amount) => (amount.kind === 'sized' ? amount.bytes : (amount.minFreeBytes ?? 0));

export function revised({ state, revision }: Reservation, amount: Amount): Reservation {
  return { ...amount, state, revision: revision + 1 };
}

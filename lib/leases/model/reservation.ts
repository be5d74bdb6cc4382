/** How much memory a request wants on each of its devices. */
export type Amount =
  | { kind: 'sized'; bytes: number }
  /** It takes what it finds. `minFreeBytes` is the least that will do; null where the user did not say. */
  | { kind: 'unsized'; minFreeBytes: number | null };

/** Never changed in place: a reading in hand stays as it was read. */
export type Reservation = Amount & {
  /** `allocated`: the job has taken all that it will, so nothing more is held back for it. */
  state: 'waiting' | 'granted' | 'allocated';
  /** Goes up with every change of the amount. */
  revision: number;
};

/** What is kept from others. */
export const reservedBytes = (amount: Amount) => (amount.kind === 'sized' ? amount.bytes : (amount.minFreeBytes ?? 0));

export function revised({ state, revision }: Reservation, amount: Amount): Reservation {
  return { ...amount, state, revision: revision + 1 };
}

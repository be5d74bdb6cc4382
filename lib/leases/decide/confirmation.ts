// The driver gives its list of processes and its free memory in two calls, and a job can free memory in between. Where
// that may have happened, a grant waits for a reading that rules it out, or for several that agree. Pure.
import { NOISE_BYTES, sum } from '../model/entries';
import type { Account } from './account';
import type { HostState } from './state';

/** For a grant that would not be made without the memory in doubt; and for one where only the floor is at stake. */
const MOST_READINGS = { decisive: 8, incidental: 2 };

const isInDoubt = ({ accounts }: HostState) =>
  [...accounts.values()].some(({ unconfirmedBytes }) => unconfirmedBytes > 0);

const listedIn = ({ view }: Account) => sum(view.processes, ({ visible, usedBytes }) => (visible && usedBytes) || 0);

function mapAccounts(state: HostState, change: (account: Account, memoryId: string) => Account): HostState {
  return { ...state, accounts: new Map([...state.accounts].map(([id, account]) => [id, change(account, id)])) };
}

/** As if all that is in doubt had been freed. */
const atWorst = (state: HostState) =>
  mapAccounts(state, (account) => ({ ...account, heldBackBytes: account.heldBackBytes + account.unconfirmedBytes }));

/** For each memory, the sounder of two readings of the same entries. A torn one shows too little unlisted memory. */
function sounderOf(earlier: HostState, later: HostState): HostState {
  const unlisted = (account: Account) => account.view.usedBytes - listedIn(account);
  return mapAccounts(later, (account, memoryId) => {
    const before = earlier.accounts.get(memoryId);
    if (!before || account.unconfirmedBytes === 0) return account;
    return before.unconfirmedBytes === 0 || unlisted(before) > unlisted(account) ? before : account;
  });
}

/**
 * A reading to act on. `read` measures the same entries again. `grantsIn` says what the caller would grant on a reading,
 * as text that can be compared, and is empty if that is nothing.
 */
export async function confirmedState(
  read: (again: boolean) => Promise<HostState>,
  grantsIn: (state: HostState) => string,
): Promise<HostState> {
  let state = await read(false);
  const grants = isInDoubt(state) && grantsIn(state);
  if (!grants) return state;
  const most = grantsIn(atWorst(state)) === grants ? MOST_READINGS.incidental : MOST_READINGS.decisive;
  for (let readings = 1; readings < most && isInDoubt(state); readings++) state = sounderOf(state, await read(true));
  return state;
}

export const agree = (a: Account, b: Account) =>
  Math.abs(listedIn(a) - listedIn(b)) <= NOISE_BYTES && Math.abs(a.view.usedBytes - b.view.usedBytes) <= NOISE_BYTES;

/** How many readings in a row must agree before others are told of one. Where nothing is listed, none can be torn. */
export function readingsToTrust(account: Account): number {
  if (listedIn(account) <= NOISE_BYTES) return 1;
  return account.unconfirmedBytes > 0 ? MOST_READINGS.decisive : MOST_READINGS.incidental;
}

// The driver gives its list of processes and its free memory in two calls, and a job can free memory in between. Where
// that may have happened, a grant waits for a reading that rules it out, or for several that agree. Pure.
import type { Account } from './accounting';
import type { HostState } from './state';

/** For a grant that would not be made without the memory in doubt; and for one where only its baseline is at stake. */
export const MOST_READINGS = { decisive: 8, incidental: 2 };

export const isInDoubt = ({ accounts }: HostState) =>
  [...accounts.values()].some(({ unconfirmedBytes }) => unconfirmedBytes > 0);

function mapAccounts(state: HostState, change: (account: Account, memoryId: string) => Account): HostState {
  return { ...state, accounts: new Map([...state.accounts].map(([id, account]) => [id, change(account, id)])) };
}

/** As if all that is in doubt had been freed. */
export const atWorst = (state: HostState) =>
  mapAccounts(state, (account) => ({ ...account, heldBackBytes: account.heldBackBytes + account.unconfirmedBytes }));

/** For each memory, the sounder of two readings of the same entries. A torn one shows too little unlisted memory. */
export function sounderOf(earlier: HostState, later: HostState): HostState {
  const unlisted = ({ capacityBytes, freeBytes, usage }: Account) => capacityBytes - freeBytes - usage.listedBytes;
  return mapAccounts(later, (account, memoryId) => {
    const before = earlier.accounts.get(memoryId);
    if (!before || account.unconfirmedBytes === 0) return account;
    return before.unconfirmedBytes === 0 || unlisted(before) > unlisted(account) ? before : account;
  });
}

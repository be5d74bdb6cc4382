// The driver gives its list of processes and its free memory in two calls. If a job frees memory in between, the two
// disagree, and we call the reading torn. Where that may have happened, a grant waits for a reading that rules it out,
// or for several readings that agree. Pure.
import { NOISE_BYTES, sum } from '../model/entries';
import type { Account } from './account';
import type { HostState } from './state';

/**
 * How often to read the driver. `decisive` is for a grant that depends on the doubtful memory, and `incidental` for a
 * grant that would be made anyway, where only the stored floor could come out wrong.
 */
const MOST_READINGS = { decisive: 8, incidental: 2 };

const isInDoubt = ({ accounts }: HostState) =>
  [...accounts.values()].some(({ unconfirmedBytes }) => unconfirmedBytes > 0);

const listedIn = ({ view }: Account) => sum(view.processes, ({ visible, usedBytes }) => (visible && usedBytes) || 0);

function mapAccounts(state: HostState, change: (account: Account, memoryId: string) => Account): HostState {
  return { ...state, accounts: new Map([...state.accounts].map(([id, account]) => [id, change(account, id)])) };
}

/** The state under the assumption that all the doubtful memory was freed between the two calls. */
const atWorst = (state: HostState) =>
  mapAccounts(state, (account) => ({ ...account, heldBackBytes: account.heldBackBytes + account.unconfirmedBytes }));

/**
 * For each memory, picks the reading that is less likely to be torn. A torn reading shows too little unlisted memory.
 */
function moreReliableOf(earlier: HostState, later: HostState): HostState {
  const unlisted = (account: Account) => account.view.usedBytes - listedIn(account);
  return mapAccounts(later, (account, memoryId) => {
    const before = earlier.accounts.get(memoryId);
    if (!before || account.unconfirmedBytes === 0) return account;
    return before.unconfirmedBytes === 0 || unlisted(before) > unlisted(account) ? before : account;
  });
}

/**
 * Returns a reading that is safe to grant on. `read` reads the driver, with the same ledger entries each time.
 * `grantsIn` describes what the caller would grant on a reading, as text that can be compared, and is empty if it would
 * grant nothing.
 */
export async function confirmedState(
  read: (again: boolean) => Promise<HostState>,
  grantsIn: (state: HostState) => string,
): Promise<HostState> {
  let state = await read(false);
  const grants = isInDoubt(state) && grantsIn(state);
  if (!grants) return state;
  const most = grantsIn(atWorst(state)) === grants ? MOST_READINGS.incidental : MOST_READINGS.decisive;
  for (let readings = 1; readings < most && isInDoubt(state); readings++)
    state = moreReliableOf(state, await read(true));
  return state;
}

export const agree = (a: Account, b: Account) =>
  Math.abs(listedIn(a) - listedIn(b)) <= NOISE_BYTES && Math.abs(a.view.usedBytes - b.view.usedBytes) <= NOISE_BYTES;

/**
 * How many readings in a row must agree before we write their figures to the ledger. If no process is listed, a reading
 * cannot be torn, so one is enough.
 */
export function readingsToTrust(account: Account): number {
  if (listedIn(account) <= NOISE_BYTES) return 1;
  return account.unconfirmedBytes > 0 ? MOST_READINGS.decisive : MOST_READINGS.incidental;
}

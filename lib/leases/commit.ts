import type { Entries, LeaseEntry } from './entries';
import type { Ledger } from './ledger/index';

// A grant that was taken back can come again under the same id, on other cards.
const identity = ({ id, holdings }: LeaseEntry) => `${id} ${holdings.map(({ device }) => device)}`;

/**
 * Writes leases that were decided on `seen`, then reads the ledger again. Of two processes that do this at once, at
 * least one sees the other and takes its own back, whoever holds the lock. False if that was us.
 */
export function commitLeases(ledger: Ledger, leases: LeaseEntry[], seen: Entries): boolean {
  const known = new Set([...seen.leases, ...leases].map(identity));
  const banks = new Set(leases.flatMap(({ holdings }) => holdings.map(({ bank }) => bank)));
  const isRival = (lease: LeaseEntry) =>
    !known.has(identity(lease)) && lease.holdings.some(({ bank }) => banks.has(bank));
  let stands = false;
  try {
    for (const lease of leases) ledger.addLease(lease);
    stands = !ledger.read().leases.some(isRival);
  } finally {
    if (!stands) {
      for (const { id } of leases) ledger.removeLease(id, false);
      ledger.announce();
    }
  }
  return stands;
}

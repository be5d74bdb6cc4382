import { codeOf, messageOf, VramkitError, type Warning } from '../../errors';
import { setting } from '../../text/advice';
import { printable } from '../../text/printable';

const remedy = () =>
  `Set VRAMKIT_STATE_DIR to a folder that all jobs can write to, or use ${setting('--scope process', "scope: 'process'")}, which only waits for free memory.`;

/** File locks do not work in the ledger's folder, so we cannot tell which leases are alive. */
export class UnreliableLocks extends Error {
  constructor(cause: string) {
    super(`${cause}. The folder must be on a local file system, not on NFS or in a virtual machine's shared folder`);
  }
}

/** Whether an error is temporary, such as a lack of descriptors or a busy file, and not a fault of the ledger. */
export const isTemporary = (cause: unknown) =>
  ['EMFILE', 'ENFILE', 'ENOMEM', 'EINTR', 'EBUSY'].includes(codeOf(cause) ?? '');

const describe = (path: string, cause: unknown, verb: string) =>
  printable(`the lease ledger in ${path} cannot be ${verb}: ${messageOf(cause).replace(/\.$/, '')}`);

const unwritable = new WeakSet<object>();

/** Whether an error says that leases cannot be written, for a reason that will not go away if we wait. */
export const isUnwritable = (error: unknown) => unwritable.has(error as object);

export function ledgerUnavailable(path: string, cause: unknown, verb: 'used' | 'read'): VramkitError {
  const isLasting = cause instanceof UnreliableLocks || (verb !== 'read' && !isTemporary(cause));
  const error = new VramkitError(
    'LEDGER_UNAVAILABLE',
    `${describe(path, cause, verb)}.${isLasting ? ` ${remedy()}` : ''}`,
    { cause },
  );
  if (isLasting) unwritable.add(error);
  return error;
}

export function unreadableWarning(path: string, cause: unknown): Warning {
  return { code: 'LEDGER_UNAVAILABLE', message: `${describe(path, cause, 'used')}. No leases are shown.` };
}

export function unwritableWarning(path: string, cause: unknown): Warning {
  const message = `${describe(path, cause, 'used')}. While that lasts, other processes may not see this one's leases.`;
  return { code: 'LEDGER_UNAVAILABLE', message };
}

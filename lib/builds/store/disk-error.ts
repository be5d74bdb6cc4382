import { codeOf, messageOf, VramkitError } from '../../errors';
import { printable } from '../../text/printable';

const FULL = 'The disk is full: make room, or choose another folder';
const IN_USE = 'Check its permissions, and stop any program that runs from it';
const REMEDIES: Record<string, string> = { ENOSPC: FULL, EDQUOT: FULL, EPERM: IN_USE, EBUSY: IN_USE };

export function isDiskError(error: unknown): boolean {
  return typeof error === 'object' && error !== null && 'syscall' in error;
}

/** Runs `work`, and turns a failure of the file system into `BUILD_UNAVAILABLE` and an abort into the signal's reason. */
export async function onDiskAt<T>(path: string, signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
  try {
    signal?.throwIfAborted();
    return await work();
  } catch (cause) {
    signal?.throwIfAborted();
    if (!isDiskError(cause)) throw cause;
    const remedy = REMEDIES[codeOf(cause) ?? ''] ?? 'Check that it is a place where this user may write';
    const message = printable(`cannot write to ${path} (${messageOf(cause)}). ${remedy}`);
    throw new VramkitError('BUILD_UNAVAILABLE', message, { cause });
  }
}

import { freemem, totalmem } from 'node:os';
import type { DeviceMemory } from './types';

/** The host's RAM. On Linux `freeBytes` is MemAvailable, which counts the caches that the kernel would give up. */
export function hostMemory(): DeviceMemory {
  const totalBytes = totalmem();
  const freeBytes = freemem();
  return { totalBytes, usedBytes: totalBytes - freeBytes, freeBytes, reservedBytes: null };
}

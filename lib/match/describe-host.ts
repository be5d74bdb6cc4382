import { hostname } from 'node:os';
import type { Warning } from '../errors';
import * as check from '../options/check';
import { checkProbe } from '../probe/check-probe';
import type { Probe } from '../probe/types';
import { describeCards } from './host/cards';
import { ramAllowed } from './host/cgroup';
import { idleCpus, totalCpus } from './host/idle-cpus';
import type { WorkerState } from './types';

export interface DescribeHostOptions {
  /** Default: this machine's host name. */
  host?: string;
  aliases?: readonly string[];
  /** Added to the `cuda-<N>gb` tags of the cards. */
  tags?: readonly string[];
  /** Default: none, so that every folder counts as within reach. */
  mountRoots?: readonly string[];
  /** Measures in place of the driver. The host's ledger is then not read. */
  probe?: Probe;
}

/** This machine as a worker. Plain JSON data. */
export interface HostState extends WorkerState {
  aliases: string[];
  foreignVramBytes: number;
  /** Of the largest card that can be read. 0 with no card; null when none can be read. */
  totalVramBytes: number | null;
  totalRamBytes: number;
  totalCpus: number;
  arch: string;
  os: string;
  gpu: boolean;
  tags: string[];
  mountRoots: string[];
  /** The cards are simulated. */
  simulated: boolean;
  /** The probe's and the ledger's. They tell a host with no GPU from one whose driver is broken. */
  warnings: Warning[];
}

const names = check.arrayOf(check.name);
const checkOptions = check.object({
  host: check.name,
  aliases: names,
  tags: names,
  mountRoots: names,
  probe: checkProbe,
});

/**
 * Measures this machine: the best card's free memory less what leases have reserved and not yet allocated, and the RAM
 * and CPUs left within a Linux container's limits. A Windows container's are not read.
 */
export async function describeHost(options?: DescribeHostOptions): Promise<HostState> {
  const { host = hostname(), aliases = [], tags = [], mountRoots = [], probe } = checkOptions(options, 'options');
  // A scheduler that only matches never loads the probe or the ledger.
  const { measureRoom } = await import('../leases/index');
  const { hostMemory } = await import('../probe/host-memory');

  // One after the other: the cards' figures are then fresh, and reading them does not count as load.
  const cpus = await idleCpus();
  const ledgerWarnings: Warning[] = [];
  const { snapshot, rooms } = await measureRoom({ probe, onWarning: (warning) => ledgerWarnings.push(warning) });
  const cards = describeCards(rooms);
  const [ram, allowed] = [hostMemory(), ramAllowed()];
  return {
    host,
    aliases,
    ...cards,
    tags: [...new Set([...cards.tags, ...tags])],
    freeRamBytes: Math.min(ram.freeBytes, allowed.freeBytes),
    totalRamBytes: Math.min(ram.totalBytes, allowed.totalBytes),
    idleCpus: cpus,
    totalCpus: totalCpus(),
    arch: process.arch,
    os: process.platform,
    mountRoots,
    simulated: snapshot.simulated,
    warnings: [...snapshot.warnings, ...ledgerWarnings],
  };
}

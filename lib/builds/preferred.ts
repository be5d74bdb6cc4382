import { emitWarning, VramkitError } from '../errors';
import { hostPlatform } from './keys';
import { type MeasuredMachine, measureMachine } from './machine';
import { checkPreferredOptions } from './options';
import { type Ranked, rankBuilds } from './order';
import { type Build, loadPins } from './pins';
import type { PreferredOptions } from './types';

interface Survey {
  platform: string;
  /** Every platform's builds. */
  pinned: Build[];
  machine: MeasuredMachine;
  ranked: Ranked[];
}

/** Reads the pins, measures the machine, and ranks the platform's builds for it. */
export async function survey(options: ReturnType<typeof checkPreferredOptions>): Promise<Survey> {
  const { pins, platform = hostPlatform(), signal, onWarning = emitWarning } = options;
  signal?.throwIfAborted();
  const pinned = await loadPins(pins, platform);
  const builds = pinned.filter((build) => build.platform === platform);
  const machine = await measureMachine(builds, options);
  for (const warning of machine.warnings) onWarning(warning);
  return { platform, pinned, machine, ranked: rankBuilds(builds, machine) };
}

/** The error for a key or a platform that the pins do not have. */
export function notPinned(wanted: string, pinned: readonly Build[]): VramkitError {
  const keys = pinned.map(({ key }) => key).join(', ') || 'none';
  return new VramkitError('BUILD_UNAVAILABLE', `no build is pinned for ${wanted}. The pins have: ${keys}`);
}

/** The keys of the builds that this machine may run, best first. Downloads and starts nothing. */
export async function preferredBuilds(options: PreferredOptions): Promise<string[]> {
  const { ranked } = await survey(checkPreferredOptions(options, 'preferredBuilds'));
  return ranked.filter(({ obstacle }) => !obstacle).map(({ build }) => build.key);
}

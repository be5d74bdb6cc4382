import { emitWarning, VramkitError, type Warning } from '../errors';
import { Candidate, type Outcome } from './candidate';
import type { MeasuredMachine } from './machine';
import { checkEnsureOptions } from './options';
import { cardObstacle, describeObstacle } from './order';
import { originWarnings } from './origin';
import type { Build } from './pins';
import { notPinned, survey } from './preferred';
import { onDiskAt } from './store/disk-error';
import type { BestBuild, EnsureOptions } from './types';

type Skipped = BestBuild['skipped'];

/** The launch check loads no model, so it passes a build that runs on only some of the cards. */
function unusableCards(build: Build, { computeCapabilities, cudaVersion }: MeasuredMachine): Warning[] {
  if (build.accelerator !== 'cuda') return [];
  return [...new Set(computeCapabilities)].flatMap((card) => {
    const obstacle = cardObstacle(build, card, cudaVersion);
    if (!obstacle) return [];
    const which = `the card of compute capability ${card?.toFixed(1) ?? 'unknown'}`;
    const message = `${build.key} cannot run on ${which} (${describeObstacle(obstacle)}). Hide that card with CUDA_VISIBLE_DEVICES`;
    return { code: 'CARD_UNSUPPORTED', message };
  });
}

const skipping = ({ key, reason }: Skipped[number]): Warning => ({
  code: 'BUILD_SKIPPED',
  message: `skipping ${key}: ${reason}`,
});

const listed = (skipped: Skipped) => skipped.map(({ key, reason }) => `\n  ${key}: ${reason}`).join('');

/** The error for a build that could not be fetched or checked, with the better builds that were skipped before it. */
function notInstalled(key: string, cause: VramkitError, skipped: Skipped): VramkitError {
  const before = skipped.length > 0 ? `\nThese builds were skipped before it:${listed(skipped)}` : '';
  return new VramkitError(cause.code, `cannot install ${key}: ${cause.message}${before}`, { cause });
}

/**
 * Installs the best build that works on this machine. Each candidate is launched before it is accepted; one that fails
 * is reported and the next is tried. Rejects with `BUILD_UNAVAILABLE`, naming each build and its reason, if none works.
 *
 * A build that cannot be fetched is no reason to install a slower one: the call then uses a build that is installed
 * already, or rejects. A wrong archive always rejects, with `BUILD_VERIFICATION`.
 */
export async function ensureBestBuild(options: EnsureOptions): Promise<BestBuild> {
  const settings = checkEnsureOptions(options, 'ensureBestBuild');
  const { root, signal, reinstall, onWarning = emitWarning } = settings;
  const { platform, pinned, machine, ranked } = await survey(settings);
  if (ranked.length === 0) throw notPinned(platform, pinned);
  if (machine.simulated) onWarning({ code: 'SIMULATED', message: 'choosing a build for simulated GPUs' });
  const skipped: Skipped = [];
  // Once a build could not be fetched or checked, nothing more is downloaded.
  let stop: { error: VramkitError; warning: Warning } | undefined;

  async function attempt(key: string, step: () => Promise<Outcome>): Promise<Outcome> {
    try {
      return await onDiskAt(root, signal, step);
    } catch (cause) {
      if (signal?.aborted || !(cause instanceof VramkitError)) throw cause;
      const error = notInstalled(key, cause, skipped);
      if (reinstall || cause.code === 'BUILD_VERIFICATION') throw error;
      stop ??= { error, warning: skipping({ key, reason: cause.message }) };
      return { reason: cause.message };
    }
  }

  for (const [place, { build, obstacle }] of ranked.entries()) {
    const { key } = build;
    if (obstacle) {
      const reason = describeObstacle(obstacle);
      skipped.push({ key, reason });
      if (obstacle.kind === 'probe-failed') onWarning(skipping({ key, reason }));
      continue;
    }
    const candidate = new Candidate(build, machine, settings);
    let outcome = await attempt(key, () => candidate.tryPinned({ mayDownload: !stop }));
    if ('reason' in outcome) {
      const { reason } = outcome;
      outcome = await attempt(key, () => candidate.tryEarlier());
      skipped.push({ key, reason });
      const goesOn = 'executable' in outcome || ranked.slice(place + 1).some((next) => !next.obstacle);
      if (goesOn && !stop) onWarning(skipping({ key, reason }));
    }
    if ('executable' in outcome) {
      if (stop) onWarning(stop.warning);
      for (const warning of [...originWarnings(build, outcome), ...unusableCards(build, machine)]) onWarning(warning);
      return { key, executable: outcome.executable, skipped };
    }
  }
  throw stop?.error ?? new VramkitError('BUILD_UNAVAILABLE', `no build for ${platform} works:${listed(skipped)}`);
}

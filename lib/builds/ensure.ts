import { emitWarning, messageOf, VramkitError, type Warning } from '../errors';
import { printable } from '../text/printable';
import { abortable } from './abortable';
import { Installer } from './installer';
import { launchProblem } from './launch';
import type { MeasuredMachine } from './machine';
import { checkEnsureOptions, type Settings } from './options';
import { cardObstacle, describeObstacle } from './order';
import type { Build } from './pins';
import { notPinned, survey } from './preferred';
import { onDiskAt } from './store/disk-error';
import { type BuildRecord, recordOf } from './store/slot';
import type { BestBuild, EnsureOptions } from './types';

type Outcome = { executable: string } | { reason: string; error?: VramkitError };

const RETRY = 'retryFailed (--retry-failed) downloads it again';

/** No driver bears on a CPU build. */
const driverFor = (build: Build, machine: MeasuredMachine) => (build.accelerator === 'cpu' ? '' : machine.driver);

/** Why this pin failed to start, if it did so under the present driver. */
export function pastFailure(record: BuildRecord | undefined, build: Build, machine: MeasuredMachine): string | null {
  if (record?.failure?.driver !== driverFor(build, machine)) return null;
  return `it failed before: ${printable(record.failure.reason)}; ${RETRY}`;
}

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

async function problemWith(executable: string, build: Build, settings: Settings): Promise<string | null> {
  const { verify } = settings;
  if (!verify) return launchProblem(executable, build.accelerator, settings);
  try {
    return (await verify(executable)) ? null : 'it did not pass verify()';
  } catch (error) {
    return `it did not pass verify(): ${printable(messageOf(error))}`;
  }
}

async function tryBuild(build: Build, machine: MeasuredMachine, settings: Settings): Promise<Outcome> {
  const { retryFailed, signal } = settings;
  const installer = new Installer(build, settings);
  const { slot } = installer;
  const remembered = async () => (retryFailed ? null : pastFailure(await slot.recordFor(build), build, machine));

  async function check(executable: string): Promise<Outcome> {
    installer.report('check');
    signal?.throwIfAborted();
    const reason = await abortable(problemWith(executable, build, settings), signal);
    return reason === null ? { executable } : { reason };
  }

  await installer.adoptOlder();
  const present = await installer.installed();
  if (present) {
    const outcome = await check(present);
    if ('executable' in outcome) return outcome;
    // It stays: a server may be running from it, and the fault may pass. Only files of unknown origin make way.
    if (!retryFailed && !(await slot.recordFor(build))?.adopted) return { reason: `${outcome.reason}; ${RETRY}` };
  }
  const before = await remembered();
  if (before) return { reason: before };

  return installer.alone(async (work) => {
    // While we waited, another installer may have done the work.
    const meanwhile = await remembered();
    if (meanwhile) return { reason: meanwhile };
    const theirs = present ? undefined : await installer.installed();
    if (theirs) return check(theirs);
    const outcome = await check(await installer.install(work));
    if ('reason' in outcome) {
      const failure = { driver: driverFor(build, machine), reason: outcome.reason };
      await slot.replace(work, { ...recordOf(build), failure });
    }
    return outcome;
  });
}

/**
 * Installs the best build that works on this machine. Each candidate is launched before it is accepted; one that fails
 * is reported and the next is tried. Rejects with `BUILD_UNAVAILABLE`, naming each build and its reason, if none works.
 */
export async function ensureBestBuild(options: EnsureOptions): Promise<BestBuild> {
  const settings = checkEnsureOptions(options, 'ensureBestBuild');
  const { root, signal, onWarning = emitWarning } = settings;
  const { platform, pinned, machine, ranked } = await survey(settings);
  if (ranked.length === 0) throw notPinned(platform, pinned);
  if (machine.simulated) onWarning({ code: 'SIMULATED', message: 'choosing a build for simulated GPUs' });
  const skipped: BestBuild['skipped'] = [];
  const errors: (VramkitError | undefined)[] = [];

  for (const [place, { build, obstacle }] of ranked.entries()) {
    const { key } = build;
    if (obstacle) {
      const reason = describeObstacle(obstacle);
      skipped.push({ key, reason });
      if (obstacle.kind === 'probe-failed') onWarning({ code: 'BUILD_SKIPPED', message: `skipping ${key}: ${reason}` });
      continue;
    }
    const outcome = await onDiskAt(root, signal, () => tryBuild(build, machine, settings)).catch((error): Outcome => {
      if (signal?.aborted || !(error instanceof VramkitError)) throw error;
      return { reason: error.message, error };
    });
    if ('executable' in outcome) {
      for (const warning of unusableCards(build, machine)) onWarning(warning);
      return { key, executable: outcome.executable, skipped };
    }
    skipped.push({ key, reason: outcome.reason });
    errors.push(outcome.error);
    if (ranked.slice(place + 1).some((next) => !next.obstacle)) {
      onWarning({ code: 'BUILD_SKIPPED', message: `skipping ${key}: ${outcome.reason}` });
    }
  }

  const allCorrupt = errors.length > 0 && errors.every((error) => error?.code === 'BUILD_VERIFICATION');
  const lines = skipped.map(({ key, reason }) => `\n  ${key}: ${reason}`).join('');
  const code = allCorrupt ? 'BUILD_VERIFICATION' : 'BUILD_UNAVAILABLE';
  throw new VramkitError(code, `no build for ${platform} works:${lines}`, { cause: errors.findLast(Boolean) });
}

import { pastFailure } from './ensure';
import { Installer } from './installer';
import { checkEnsureOptions } from './options';
import { describeObstacle } from './order';
import { notPinned, survey } from './preferred';
import type { EnsureOptions } from './types';

export interface Listing {
  platform: string;
  simulated: boolean;
  /** Best first. `reason` is why a build would not be tried; `executable` is set where this pin is installed. */
  builds: { key: string; tag: string | null; executable: string | null; reason: string | null }[];
}

/** What `ensureBestBuild` would try and what it would skip. Changes nothing. */
export async function listBuilds(options: EnsureOptions): Promise<Listing> {
  const settings = checkEnsureOptions(options, 'builds list');
  const { platform, pinned, machine, ranked } = await survey(settings);
  if (ranked.length === 0) throw notPinned(platform, pinned);
  const builds = ranked.map(async ({ build, obstacle }) => {
    const installer = new Installer(build, settings);
    const record = await installer.slot.recordFor(build);
    return {
      key: build.key,
      tag: build.tag,
      executable: (await installer.installed()) ?? null,
      reason: obstacle ? describeObstacle(obstacle) : pastFailure(record, build, machine),
    };
  });
  return { platform, simulated: machine.simulated, builds: await Promise.all(builds) };
}

import { emitWarning } from '../errors';
import { Candidate } from './candidate';
import { Installer } from './installer';
import { checkEnsureOptions } from './options';
import { describeObstacle } from './order';
import { originWarnings } from './origin';
import { notPinned, survey } from './preferred';
import type { EnsureOptions } from './types';

export interface Listing {
  platform: string;
  simulated: boolean;
  /** Best first. */
  builds: {
    key: string;
    /** The pin's release. */
    tag: string | null;
    /** Set where the build counts as installed. */
    executable: string | null;
    /** The installed files are an older installer's, and may be of any release. */
    releaseUnknown: boolean;
    /** Why the build would not be tried, or why it failed last time. */
    reason: string | null;
  }[];
}

/** What `ensureBestBuild` would try and what it would skip. Changes nothing. */
export async function listBuilds(options: EnsureOptions): Promise<Listing> {
  const settings = checkEnsureOptions(options, 'builds list');
  const { onWarning = emitWarning } = settings;
  const { platform, pinned, machine, ranked } = await survey(settings);
  if (ranked.length === 0) throw notPinned(platform, pinned);
  const builds = ranked.map(async ({ build, obstacle }) => {
    const installer = new Installer(build, settings);
    const present = (await installer.installed()) ?? installer.loose();
    for (const warning of present ? originWarnings(build, present) : []) onWarning(warning);
    const failure = present ? null : await new Candidate(build, machine, settings).pastFailure();
    return {
      key: build.key,
      tag: build.tag,
      executable: present?.executable ?? null,
      releaseUnknown: present?.origin === 'older-installer',
      reason: obstacle ? describeObstacle(obstacle) : failure,
    };
  });
  return { platform, simulated: machine.simulated, builds: await Promise.all(builds) };
}

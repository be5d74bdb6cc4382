import { abortable } from '../abortable';
import { messageOf } from '../errors';
import { printable } from '../text/printable';
import { launchProblem } from './launch';
import { withMaskedUrls } from './masked-urls';
import type { Settings } from './options';
import type { Build } from './pins';

async function callersProblem(executable: string, verify: NonNullable<Settings['verify']>): Promise<string | null> {
  try {
    return (await verify(executable)) ? null : 'it did not pass verify()';
  } catch (error) {
    return `it did not pass verify(): ${printable(messageOf(error))}`;
  }
}

/** Why a build does not work, or null. The caller's `verify` decides if there is one, and otherwise a launch does. */
export async function problemWith(executable: string, build: Build, settings: Settings): Promise<string | null> {
  const { verify, signal } = settings;
  signal?.throwIfAborted();
  const problem = verify ? callersProblem(executable, verify) : launchProblem(executable, build.accelerator, settings);
  const reason = await abortable(problem, signal);
  return reason && withMaskedUrls(reason);
}

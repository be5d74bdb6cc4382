import type { Warning } from '../errors';
import { printable } from '../text/printable';
import type { Present } from './installer';
import type { Build } from './pins';

/** What to tell the user about a build that is not known to be the pinned release. */
export function originWarnings(build: Build, { origin, tag }: Present): Warning[] {
  if (origin === 'this-pin') return [];
  const pinned = `the pinned ${build.tag ?? 'one'}`;
  if (origin === 'other-pin') {
    const message = `the ${build.key} that was installed earlier (${tag ?? 'unknown release'}) is used, not ${pinned}`;
    return [{ code: 'BUILD_OUTDATED', message: printable(message) }];
  }
  const message =
    `${build.key} was left by an older installer, so it is an unknown release. ` +
    `To get ${pinned}, run "vramkit builds install --reinstall" (reinstall: true)`;
  return [{ code: 'BUILD_RELEASE_UNKNOWN', message: printable(message) }];
}

import { existsSync } from 'node:fs';

const PREBUILT = ['linux-x64', 'linux-arm64', 'win32-x64'];

// As node-gyp-build tells it, since that is what chooses the prebuild.
const isMusl = () => process.platform === 'linux' && (process.env.LIBC === 'musl' || existsSync('/etc/alpine-release'));

/** Such as `linux-x64`, or `linux-x64-musl`. */
export function platformName(): string {
  return `${process.platform}-${process.arch}${isMusl() ? '-musl' : ''}`;
}

/** What this platform lacks whatever the install did, or null. */
export function platformLimit(): string | null {
  if (PREBUILT.includes(platformName())) return null;
  const none = `vramkit has no prebuilt addon for ${platformName()}`;
  if (process.platform === 'darwin') return `${none}, and macOS has no NVIDIA driver.`;
  return isMusl() ? `${none}, and NVIDIA's driver needs glibc: prefer an image that has it.` : `${none}.`;
}

const SYSTEMS: Partial<Record<NodeJS.Platform, string>> = { win32: 'win', darwin: 'macos' };

/** A platform, then any suffix. A key names a folder, and a dot only within a version keeps it apart from `<key>.json`. */
export const KEY = /^((?:linux|win|macos)-(?:x64|arm64))(?:-((?:[\w-]|\.(?=\d)){1,64}))?$/;

export function hostPlatform(): string {
  return `${SYSTEMS[process.platform] ?? process.platform}-${process.arch}`;
}

/** `linux-x64` for `linux-x64-cuda-12.8`. That is also the key of the platform's CPU build. */
export function platformOf(key: string): string {
  return KEY.exec(key)?.[1] ?? key;
}

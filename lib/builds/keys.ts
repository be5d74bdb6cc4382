const SYSTEMS: Partial<Record<NodeJS.Platform, string>> = { win32: 'win', darwin: 'macos' };

/** A key names a folder. It may hold a dot only within a version, which keeps it apart from `<key>.json`. */
export const KEY = /^[a-z\d](?:[\w-]|\.(?=\d)){0,79}$/i;

const UP_TO_ARCHITECTURE = /^.+?-(?:x64|arm64|amd64|x86_64|aarch64)(?=-|$)/i;

export function hostPlatform(): string {
  return `${SYSTEMS[process.platform] ?? process.platform}-${process.arch}`;
}

/**
 * `linux-x64` for `linux-x64-cuda-12.8`. That is also the key of the platform's CPU build. A platform's key ends with
 * its architecture, unless the caller has `named` a longer one (`linux-x64-musl`) or one with none (`jetson`).
 */
export function platformOf(key: string, named?: string): string | undefined {
  const usual = UP_TO_ARCHITECTURE.exec(key)?.[0];
  const isNamed = named !== undefined && `${key}-`.startsWith(`${named}-`) && named.length >= (usual?.length ?? 0);
  return isNamed ? named : usual;
}

export const MiB = 1024 ** 2;
export const GiB = 1024 ** 3;

/** `512 MiB`, `8 GiB`, `22.49 GiB`, or `unknown`. */
export function formatBytes(bytes: number | null): string {
  if (bytes === null) return 'unknown';
  const mebibytes = Math.round(bytes / MiB);
  return Math.abs(mebibytes) < 1024 ? `${mebibytes} MiB` : `${Number((bytes / GiB).toFixed(2))} GiB`;
}

/** `250ms`, `4.2s`, `3m 5s`, `2h 10m`. */
export function formatDuration(ms: number): string {
  if (Math.round(ms) < 1000) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))}s`;
  const seconds = Math.round(ms / 1000);
  const pair = (count: number, large: string, small: string) =>
    `${Math.floor(count / 60)}${large}${count % 60 === 0 ? '' : ` ${count % 60}${small}`}`;
  return seconds < 3600 ? pair(seconds, 'm', 's') : pair(Math.round(seconds / 60), 'h', 'm');
}

/** `1 job`, `2 jobs`. */
export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** 12040 as `12.4`, or `unknown`. */
export function formatCudaVersion(version: number | null): string {
  return version === null ? 'unknown' : `${Math.floor(version / 1000)}.${Math.floor((version % 1000) / 10)}`;
}

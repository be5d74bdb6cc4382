import { VramkitError } from '../../errors';
import { type Check, invalid } from '../../options/check';
import { printable, shorten } from '../../text/printable';
import { maskedValue } from '../masked-urls';

const GITHUB = 'https://github.com';
const ASSET_HOSTS = ['https://release-assets.githubusercontent.com', 'https://objects.githubusercontent.com'];

/** Reads the name of a mirror as an origin. Without a scheme it is https. */
export const checkMirror: Check<string> = (value, field) => {
  const text = typeof value === 'string' && (value.includes('://') ? value : `https://${value}`);
  if (!text || !/^https?:\/\/[^/*@?#]+\/?$/i.test(text) || !URL.canParse(text)) {
    throw invalid(field, 'a host such as mirror.example.com or http://cache:8080', maskedValue(value));
  }
  return new URL(text).origin;
};

/** Whether a request to `url` goes to one of these origins. */
export function isWithin(url: URL, origins: readonly string[]): boolean {
  return origins.includes(`${url.protocol}//${url.host}`) && !url.username && !url.password;
}

/** Where a download may be redirected. */
export function downloadOrigins(mirrors: readonly string[] = []): string[] {
  return [GITHUB, ...ASSET_HOSTS, ...mirrors];
}

/** A URL for a message: without its password, or the signature in its query. */
export function showUrl(url: URL): string {
  return printable(shorten(`${url.protocol}//${url.host}${url.pathname}`, 200));
}

/** Refuses a download that would not start at GitHub or at an allowed mirror. */
export function requireTrusted(address: string, mirrors: readonly string[] = []): void {
  const url = new URL(address);
  if (isWithin(url, [GITHUB, ...mirrors])) return;
  throw new VramkitError(
    'BUILD_UNAVAILABLE',
    `${showUrl(url)} is not GitHub: a URL must begin with ${GITHUB}/. ` +
      `To use it as a mirror, name ${printable(url.origin)} in allowHosts (--allow-host)`,
  );
}

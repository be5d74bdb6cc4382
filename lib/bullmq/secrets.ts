// Keeps Redis's password out of errors. A Redis client repeats an address that it cannot use, so such an address is
// refused here first, without being shown.
import { VramkitError } from '../errors';
import { type Check, record } from '../options/check';

const refuse = (field: string, why: string) => new VramkitError('INVALID_OPTION', `${field}: ${why}`);

function refuseUrl(value: unknown, field: string): void {
  if (typeof value !== 'string' || !value.includes('://')) return;
  throw refuse(field, 'received a URL. Give the address of Redis as { connection: { url } }.');
}

/** Makes a check refuse a URL without showing it. */
export const noUrl =
  <T>(check: Check<T>): Check<T> =>
  (value, field) => {
    refuseUrl(value, field);
    return check(value, field);
  };

/** Reads the text as ioredis does, which also takes a socket's path, and an address with no scheme. */
function isWellFormed(url: string): boolean {
  if (/^\/(?!\/)/.test(url)) return true;
  const whole = `redis://${url.replace(/^(rediss?:)?\/\//i, '')}`;
  if (!URL.canParse(whole)) return false;
  // An "@" after the host means that a character of the password was taken for the end of the host.
  const { pathname, hash } = new URL(whole);
  return !(pathname + hash).includes('@');
}

/** A Redis client, or the options for one. */
export function checkConnection(value: unknown, field: string): Record<string, unknown> {
  const connection = noUrl(record)(value, field);
  for (const key of ['host', 'port', 'path']) refuseUrl(connection[key], `${field}.${key}`);
  const { url } = connection;
  if (typeof url !== 'string' || isWellFormed(url)) return connection;
  const why = 'expected a URL such as redis://user:password@host:6379. Pass a password through encodeURIComponent.';
  throw refuse(`${field}.url`, why);
}

/** ioredis 5 attaches a failed command to its error, so logging a refused login would print the password. */
export function dropLogin(error: unknown): void {
  const command = (error as { command?: { name?: unknown; args?: unknown } } | null)?.command;
  if (command?.name === 'auth') command.args = [];
}

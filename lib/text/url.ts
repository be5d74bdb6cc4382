const MASK = '***';

const withoutValue = (text: string) => text.replace(/=.+/s, `=${MASK}`);

/**
 * An address that is safe to show or store: its user and password are left out, and its query's values and its fragment
 * are masked, as in `https://host/path?key=***`. So is all that follows a `=` in its path, where a query lacks its `?`.
 * The address may be relative, or mistyped so that it does not parse.
 */
export function maskedUrl(address: string | URL): string {
  const [, place = '', query, fragment] = /^([^?#]*)(?:\?([^#]*))?(?:#(.*))?$/s.exec(withoutLogin(`${address}`)) ?? [];
  const maskedQuery = query === undefined ? '' : `?${query.split('&').map(maskedParameter).join('&')}`;
  return withoutValue(place) + maskedQuery + (fragment ? `#${MASK}` : '');
}

/** Masks each address in a message, as `maskedUrl` does. The quotes and punctuation around an address stay. */
export function withMaskedUrls(text: string): string {
  return text.replace(/\S+/g, (word) => {
    const start = word.search(/[a-z]{1,16}:\/\/|\//i);
    if (start < 0 || !(word.includes('://') || word.includes('?', start))) return word;
    const end = word.search(/["').,:;]{0,3}$/);
    return word.slice(0, start) + maskedUrl(word.slice(start, end)) + word.slice(end);
  });
}

/**
 * A refused word without what follows its `=`, which is a value and may be a secret. Addresses are masked first, because
 * a `=` in a password would cut off the `@` by which it is known.
 */
export const maskedWord = (word: string) => withoutValue(withMaskedUrls(word));

function withoutLogin(address: string): string {
  if (URL.canParse(address) && new URL(address).host) return address.replace(/^([^:]*:[/\\]*)[^/?#]*@/, '$1');
  if (address.startsWith('/')) return address.replace(/^\/\/[^/?#]*@/, '//');
  // In a mistyped address the password may hold any character, so it can reach as far as the last "@". If that "@" is in
  // the query instead, what follows it is the rest of a value.
  return address.replace(/^(\w+:\/\/)?(.*)@(.*)$/s, (_all, scheme = '', before: string, after: string) =>
    before.includes('?') ? scheme + MASK : scheme + after,
  );
}

/** A parameter with no value may itself be the secret, as may one that only ends in the padding of base64. */
function maskedParameter(parameter: string): string {
  const name = /^([^=]*)=+[^=]/.exec(parameter)?.[1];
  return name === undefined ? parameter && MASK : `${name}=${MASK}`;
}

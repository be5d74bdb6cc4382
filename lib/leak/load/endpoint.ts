import http from 'node:http';
import https from 'node:https';
import { messageOf, VramkitError } from '../../errors';
import { invalid } from '../../options/check';
import { maskedUrl } from '../../text/url';

/** An address, with the headers that every request to it carries. Their names are in lower case. */
export interface Endpoint {
  url: URL;
  headers: Record<string, string>;
}

export interface Exchange {
  method?: string;
  headers?: Record<string, string>;
  body?: Uint8Array;
  signal: AbortSignal;
}

/** `address` may be a path on `base`, whose headers go only to its own origin. */
export function endpointOf(
  address: string,
  field: string,
  { base, headers = {} }: { base?: Endpoint; headers?: Record<string, string> } = {},
): Endpoint {
  const url = URL.canParse(address, base?.url.href) ? new URL(address, base?.url) : null;
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    // The login is not shown, so without a word about it the address in the message could look right.
    const login = !url && address.includes('@') ? ', with its user and password (not shown) percent-encoded' : '';
    throw invalid(field, `a URL that starts with http:// or https://${login}`, maskedUrl(address));
  }
  const inherited = Object.entries(base?.url.origin === url.origin ? base.headers : {});
  const own = Object.entries(headers).map(([name, value]) => checkHeader(name, value));
  return { url, headers: Object.fromEntries([...inherited.filter(([name]) => !name.startsWith('content-')), ...own]) };
}

function checkHeader(name: string, value: string): [string, string] {
  try {
    http.validateHeaderName(name);
    http.validateHeaderValue(name, value);
    return [name.toLowerCase(), value];
  } catch (cause) {
    throw new VramkitError('INVALID_OPTION', `a header cannot be sent: ${messageOf(cause)}`, { cause });
  }
}

/**
 * Resolves to an answer from 200 to 299, which the caller must read. Not `fetch`, which gives up on a slow answer after
 * five minutes and refuses some ports.
 */
export function send(endpoint: Endpoint, { method, headers, body, signal }: Exchange): Promise<http.IncomingMessage> {
  const length = body ? { 'content-length': body.length } : {};
  const options = { method, headers: { ...headers, ...endpoint.headers, ...length }, signal };
  return new Promise((resolve, reject) => {
    const request = (endpoint.url.protocol === 'https:' ? https : http).request(endpoint.url, options, (response) => {
      const {
        statusCode = 0,
        headers: { location },
      } = response;
      if (statusCode < 300) return resolve(response);
      response.resume();
      const redirect = statusCode < 400 && location ? `, a redirect to ${maskedUrl(location)}` : '';
      reject(new Error(`HTTP ${statusCode}${redirect}`));
    });
    request.on('error', reject).end(body);
  });
}

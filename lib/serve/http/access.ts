// Who may send requests: the API keys, and the checks that keep foreign web pages out.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import { isIP } from 'node:net';
import { hostname } from 'node:os';
import type { AccessRules } from '../config/types';
import type { Exchange } from './exchange';
import { Refusal } from './refusals';

export const isLoopback = (host: string) => /^(localhost|::1|127(\.\d{1,3}){3})$/i.test(host);

/** Digests are all of one length, so that comparing them tells nothing of a key's length either. */
const digestOf = (key: string) => createHash('sha256').update(key).digest();

/** A bearer token, the password of a browser's login, or the header that Anthropic's clients send. */
function keysIn(headers: IncomingHttpHeaders): string[] {
  const [, scheme = '', token = ''] = /^(bearer|basic) +(\S+)$/i.exec(headers.authorization ?? '') ?? [];
  const key = /basic/i.test(scheme) ? `${Buffer.from(token, 'base64')}`.replace(/^[^:]*:/, '') : token;
  return [key, String(headers['x-api-key'] ?? '')].filter(Boolean);
}

const originIn = (url = '') => (URL.canParse(url) ? new URL(url).origin : 'null');

/** The page that caused a request. For an image or a script, a browser sends no `Origin`, and says only that it is foreign. */
function pageOf(headers: IncomingHttpHeaders): string | undefined {
  const isEmbedded = /-site$/.test(String(headers['sec-fetch-site'])) && headers['sec-fetch-dest'] !== 'document';
  return headers.origin ?? (isEmbedded ? originIn(headers.referer) : undefined);
}

/** The rules of one address. */
export class Access {
  readonly #digests: Buffer[];
  readonly #origins: Set<string>;
  readonly #hosts: Set<string>;
  readonly #isLocal: boolean;

  constructor({ apiKeys, allowedOrigins, allowedHosts }: AccessRules, listenHost: string) {
    this.#digests = apiKeys.map(digestOf);
    this.#origins = new Set(allowedOrigins);
    this.#isLocal = isLoopback(listenHost);
    const ofOrigins = allowedOrigins.map((origin) => origin.replace(/^.*\/\/|:\d+$/g, ''));
    const own = this.#isLocal ? [] : [listenHost, hostname()];
    this.#hosts = new Set([...allowedHosts, ...ofOrigins, ...own].map((host) => host.toLowerCase()));
  }

  /** Throws a refusal unless the request may go on. False if it was a browser's preflight, which is now answered. */
  admit({ request: { headers, method }, response }: Exchange): boolean {
    const host = headers.host?.toLowerCase() ?? '';
    if (!this.#isOurs(host)) {
      const message = "The request's Host is not a name of this server. To allow it, add the name to allowedHosts.";
      throw new Refusal(403, 'host_not_allowed', message);
    }

    const page = pageOf(headers);
    if (page !== undefined && page !== `http://${host}` && page !== `https://${host}`) {
      if (!this.#origins.has(page)) {
        const message = 'The request comes from a foreign web page. To allow it, add its origin to allowedOrigins.';
        throw new Refusal(403, 'origin_not_allowed', message);
      }
      response.setHeader('access-control-allow-origin', page).setHeader('vary', 'origin');
      // A preflight never carries a key.
      if (method === 'OPTIONS' && headers['access-control-request-method']) {
        response.setHeader('access-control-allow-methods', headers['access-control-request-method']);
        response.setHeader('access-control-allow-headers', headers['access-control-request-headers'] ?? '');
        response.writeHead(204).end();
        return false;
      }
    }

    if (this.#digests.length === 0 || keysIn(headers).some((key) => this.#isKey(key))) return true;
    response.setHeader('www-authenticate', ['Basic realm="vramkit"', 'Bearer']);
    throw new Refusal(
      401,
      'invalid_api_key',
      'The API key is missing or wrong. Send it as "Authorization: Bearer KEY".',
    );
  }

  /** A page can point its own name at this machine, and then needs no foreign origin. It cannot do so with an IP address. */
  #isOurs(host: string): boolean {
    const name = host.replace(/:\d*$/, '').replace(/^\[(.*)\]$/, '$1');
    return isLoopback(name) || this.#hosts.has(name) || (!this.#isLocal && isIP(name) !== 0);
  }

  #isKey(key: string): boolean {
    const digest = digestOf(key);
    return this.#digests.filter((known) => timingSafeEqual(known, digest)).length > 0;
  }
}

import { VramkitError } from '../../errors';
import type { Fetch } from '../types';

/** What is used of a response. */
export interface RawReply {
  status: number;
  header(name: string): string | null;
  body: AsyncIterable<Uint8Array> | Iterable<Uint8Array>;
  /** Where a `fetch` that follows redirects by itself ended up. */
  redirectedTo?: string;
}

/** Sends one GET and follows no redirect. Aborting the signal frees all that it holds. */
type Transport = (url: string, headers: Record<string, string>, signal: AbortSignal) => Promise<RawReply>;

const through =
  (fetch: Fetch): Transport =>
  async (url, headers, signal) => {
    const response = await fetch(url, { headers, redirect: 'manual', signal });
    return {
      status: response.status,
      header: (name) => response.headers.get(name),
      body: response.body ?? [],
      redirectedTo: response.redirected ? response.url : undefined,
    };
  };

/** As for curl, `proxy:3128` means http. */
function proxyIn(variable: string): string {
  const value = process.env[variable] || process.env[variable.toUpperCase()] || '';
  return value === '' || value.includes('://') ? value : `http://${value}`;
}

const throughUndici: Transport = async (url, headers, signal) => {
  const { EnvHttpProxyAgent, request } = await import('undici');
  const proxies = { httpProxy: proxyIn('http_proxy'), httpsProxy: proxyIn('https_proxy') };
  let dispatcher: InstanceType<typeof EnvHttpProxyAgent>;
  try {
    // The caller notices stalls, by its own limit. Like curl, we ask for a tunnel only to an https address, since many
    // proxies refuse a tunnel to any port but 443.
    dispatcher = new EnvHttpProxyAgent({ headersTimeout: 0, bodyTimeout: 0, proxyTunnel: false, ...proxies });
  } catch {
    // The cause is left out, as it would show the proxy's password.
    throw new VramkitError('BUILD_UNAVAILABLE', 'HTTPS_PROXY or HTTP_PROXY is not a URL such as http://proxy:3128');
  }
  signal.addEventListener('abort', () => void dispatcher.destroy());
  const reply = await request(url, { headers, signal, dispatcher });
  // A body that nobody reads, such as a redirect's, still reports the abort.
  reply.body.on('error', () => {});
  return { status: reply.statusCode, header: (name) => reply.headers[name]?.toString() ?? null, body: reply.body };
};

/** The caller's own `fetch` if there is one. */
export const transportFor = (fetch: Fetch | undefined): Transport => (fetch ? through(fetch) : throughUndici);

import { abortable } from '../../abortable';
import { codeOf, messageOf, VramkitError } from '../../errors';
import { printable } from '../../text/printable';
import { formatDuration } from '../../text/quantities';
import { withMaskedUrls } from '../masked-urls';
import type { Fetch } from '../types';
import { isWithin, showUrl } from './hosts';
import { LONGEST_DELAY_MS, TransientError } from './retry';
import { type RawReply, transportFor } from './transport';

export interface Network {
  fetch?: Fetch;
  /** The origins of mirrors. */
  allowHosts?: readonly string[];
  retries?: number;
  stallTimeoutMs?: number;
  signal?: AbortSignal;
}

export interface Reply extends Pick<RawReply, 'status' | 'header'> {
  body: AsyncIterable<Uint8Array>;
}

interface Request {
  url: string;
  headers?: Record<string, string>;
  /** Where a redirect may lead. The headers go there too. */
  origins: readonly string[];
}

const REDIRECTS = [301, 302, 303, 307, 308];
const MOST_REDIRECTS = 5;

/** One GET, with each redirect checked before it is followed. A broken or stalled connection throws `TransientError`. */
export async function get<T>(request: Request, network: Network, read: (reply: Reply) => Promise<T>): Promise<T> {
  const { fetch, signal, stallTimeoutMs = 30_000 } = network;
  signal?.throwIfAborted();
  const send = transportFor(fetch);
  const headers = { 'user-agent': 'vramkit', 'accept-encoding': 'identity', ...request.headers };
  let connection = new AbortController();
  const hangUp = () => connection.abort();

  // Timed for each wait on the server, so that a slow disk is not taken for a stall.
  async function hear<V>(answer: Promise<V>): Promise<V> {
    const stall = () => connection.abort(new Error(`stalled: nothing came for ${formatDuration(stallTimeoutMs)}`));
    const timer = setTimeout(stall, stallTimeoutMs);
    try {
      return await abortable(answer, connection.signal);
    } catch (cause) {
      throw cause instanceof VramkitError ? cause : new TransientError(describeBreak(cause), { code: codeOf(cause) });
    } finally {
      clearTimeout(timer);
    }
  }

  async function* heard(body: RawReply['body']): AsyncGenerator<Uint8Array> {
    const chunks = (async function* () {
      yield* body;
    })();
    try {
      for (let next = await hear(chunks.next()); !next.done; next = await hear(chunks.next())) yield next.value;
    } finally {
      chunks.return().catch(() => {});
    }
  }

  signal?.addEventListener('abort', hangUp);
  try {
    let { url } = request;
    for (let hops = 0; hops <= MOST_REDIRECTS; hops++) {
      const reply = await hear(send(url, headers, connection.signal));
      if (reply.redirectedTo) follow(reply.redirectedTo, url, request);
      const location = REDIRECTS.includes(reply.status) && reply.header('location');
      if (!location) return await read({ ...reply, body: heard(reply.body) });
      url = follow(location, url, request);
      hangUp();
      signal?.throwIfAborted();
      connection = new AbortController();
    }
    throw unavailable(request.url, `was redirected more than ${MOST_REDIRECTS} times`);
  } finally {
    signal?.removeEventListener('abort', hangUp);
    hangUp();
  }
}

function follow(location: string, from: string, { url, origins }: Request): string {
  if (!URL.canParse(location, from)) throw unavailable(url, 'was redirected to something that is no URL');
  const target = new URL(location, from);
  if (isWithin(target, origins)) return target.href;
  throw unavailable(url, `was redirected to ${showUrl(target)}, which is not GitHub or an allowed mirror`);
}

function unavailable(url: string, problem: string): VramkitError {
  return new VramkitError('BUILD_UNAVAILABLE', `${showUrl(new URL(url))} ${problem}`);
}

/** `fetch` says only "fetch failed", and keeps the reason in `cause`. */
function describeBreak(error: unknown): string {
  // Node's own word for it is "aborted", which sounds like the user's doing.
  if (codeOf(error) === 'ECONNRESET') return 'the other side closed the connection';
  const cause = (error as Error | null)?.cause;
  const parts = [error, ...(cause ? [cause] : [])].map((part) => messageOf(part) || codeOf(part));
  return printable(withMaskedUrls(parts.join(': ')));
}

/** The wait that `Retry-After` asks for, in seconds or as a date; 0 without one. */
export function retryAfterMs(reply: Reply): number {
  const value = reply.header('retry-after') ?? '';
  return Math.max(0, (/^\d+$/.test(value) ? Number(value) * 1000 : Date.parse(value) - Date.now()) || 0);
}

/** The error for a status that is not the one hoped for: `TransientError` where another try may help. */
export function refusal(url: string, reply: Reply): Error {
  const { status } = reply;
  if (status === 404) return unavailable(url, 'was not found (HTTP 404). "vramkit builds pin" writes current pins');
  if (status !== 408 && status !== 429 && status < 500) return unavailable(url, `was refused with HTTP ${status}`);
  const problem = status === 429 ? 'HTTP 429, a rate limit' : `HTTP ${status}`;
  const waitMs = retryAfterMs(reply);
  if (waitMs <= LONGEST_DELAY_MS) return new TransientError(problem, { waitMs });
  return unavailable(url, `answered ${problem}. Try again in ${formatDuration(waitMs)}`);
}

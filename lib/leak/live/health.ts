import { once } from 'node:events';
import { connect } from 'node:net';
import { VramkitError } from '../../errors';
import { formatDuration } from '../../text/quantities';
import { maskedUrl } from '../../text/url';
import { type Endpoint, send } from '../load/endpoint';
import { causeOf } from '../load/failure';
import { pauseUntil, withDeadline } from '../waiting';

const TIMEOUT_MS = 30_000;
const RETRY_MS = 100;

/** Passes when `health` answers, or without one, when `service` takes a connection. Tries for `patienceMs`. */
export async function checkHealth(
  { health, service }: { health?: Endpoint; service?: Endpoint },
  patienceMs: number,
  signal: AbortSignal,
): Promise<void> {
  const endpoint = health ?? service;
  if (!endpoint) return;
  const untilMs = performance.now() + patienceMs;
  for (let delayMs = RETRY_MS; ; delayMs = Math.min(1000, delayMs * 1.2)) {
    try {
      return await withDeadline(TIMEOUT_MS, signal, (deadline) => (health ? ask : knock)(endpoint, deadline));
    } catch (cause) {
      signal.throwIfAborted();
      if (performance.now() >= untilMs) {
        const waited = patienceMs > 0 ? ` for ${formatDuration(patienceMs)}` : '';
        const problem = `the health check of ${maskedUrl(endpoint.url)} failed${waited}: ${causeOf(cause)}`;
        throw new VramkitError('TARGET_UNAVAILABLE', `${problem}. Start the server, or check the address`, { cause });
      }
    }
    await pauseUntil(performance.now() + delayMs, signal);
  }
}

async function ask(endpoint: Endpoint, signal: AbortSignal): Promise<void> {
  (await send(endpoint, { signal })).destroy();
}

async function knock({ url }: Endpoint, signal: AbortSignal): Promise<void> {
  const port = Number(url.port || (url.protocol === 'https:' ? 443 : 80));
  const socket = connect({ host: url.hostname.replace(/^\[|\]$/g, ''), port });
  await once(socket, 'connect', { signal }).finally(() => socket.destroy());
}

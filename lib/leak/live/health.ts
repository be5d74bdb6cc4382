import { once } from 'node:events';
import { connect } from 'node:net';
import { VramkitError } from '../../errors';
import { formatDuration } from '../../text/quantities';
import { maskedUrl } from '../../text/url';
import type { Spell } from '../check-options';
import { type Endpoint, send } from '../load/endpoint';
import { causeOf } from '../load/failure';
import { pauseUntil, withDeadline } from '../waiting';

const TIMEOUT_MS = 30_000;
const RETRY_MS = 100;

interface Target {
  health?: Endpoint;
  service?: Endpoint;
}

/** Passes when `health` answers, or without one, when `service` takes a connection. Tries for `patienceMs`. */
export async function checkHealth({ health, service }: Target, patienceMs: number, signal: AbortSignal): Promise<void> {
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

/** Before a command starts: a server that answers already would get the load, while the idle command was watched. */
export async function checkUnanswered(target: Target, spell: Spell, signal: AbortSignal): Promise<void> {
  const endpoint = target.health ?? target.service;
  if (!endpoint) return;
  const isAnswered = await checkHealth(target, 0, signal).then(
    () => true,
    () => false,
  );
  signal.throwIfAborted();
  if (!isAnswered) return;
  const problem = `${maskedUrl(endpoint.url)} answers before the command has started, so another server would get the load`;
  const remedy = `Stop that server. If it is a proxy, give ${spell('healthUrl')} a path that only the command answers`;
  throw new VramkitError('TARGET_UNAVAILABLE', `${problem}. ${remedy}`);
}

async function ask(endpoint: Endpoint, signal: AbortSignal): Promise<void> {
  (await send(endpoint, { signal })).destroy();
}

async function knock({ url }: Endpoint, signal: AbortSignal): Promise<void> {
  const port = Number(url.port || (url.protocol === 'https:' ? 443 : 80));
  const socket = connect({ host: url.hostname.replace(/^\[|\]$/g, ''), port });
  await once(socket, 'connect', { signal }).finally(() => socket.destroy());
}

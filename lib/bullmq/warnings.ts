import type { EventEmitter } from 'node:events';
import { codeOf, emitWarning, messageOf, type Warning } from '../errors';
import { printableLines } from '../text/printable';
import { dropLogin } from './secrets';

const QUIET_MS = 60_000;
const UNREACHABLE = ['ECONNREFUSED', 'ECONNRESET', 'ETIMEDOUT', 'ENOTFOUND', 'EAI_AGAIN', 'EHOSTUNREACH'];

/** The default `onWarning`. A full fleet warns of every job, which would flood a log. */
export function sparingWarner(): (warning: Warning) => void {
  const saidAt = new Map<string, number>();
  return (warning) => {
    if (performance.now() - (saidAt.get(warning.code) ?? -Infinity) < QUIET_MS) return;
    saidAt.set(warning.code, performance.now());
    emitWarning(warning);
  };
}

/** Where errors that belong to no call go. As in BullMQ, one that nobody listens for does not end the process. */
export function errorReporter(emitter: EventEmitter, warn: (warning: Warning) => void): (error: unknown) => void {
  return (error) => {
    dropLogin(error);
    if (emitter.listenerCount('error') > 0) return void emitter.emit('error', error);
    const code = codeOf(error) ?? 'FLEET_ERROR';
    const about = UNREACHABLE.includes(code) ? 'cannot reach Redis: ' : '';
    warn({ code, message: about + printableLines(messageOf(error) || code) });
  };
}

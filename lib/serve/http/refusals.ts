// How a failure reaches the client: as an error in OpenAI's shape, or as the last event of a stream.
import { codeOf } from '../../errors';
import { type Exchange, sendJson } from './exchange';

const RETRY_AFTER_S = 1;

/** A failure whose message is meant for the client. */
export class Refusal extends Error {
  readonly status: number;
  readonly code: string;

  constructor(status: number, code: string, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export const shuttingDown = () => new Refusal(503, 'shutting_down', 'vramkit is shutting down.');

/** The library's messages name other users' jobs and quote a server's output, so only our log gets them. */
export function refusalFor(error: unknown, name: string): Refusal {
  const refuse = (status: number, code: string, what: string) =>
    new Refusal(status, code, `"${name}" ${what}. The log of vramkit serve says more.`);
  switch (codeOf(error)) {
    case 'POOL_CLOSED':
      return shuttingDown();
    case 'ACQUIRE_TIMEOUT':
    case 'QUEUE_FULL':
      return refuse(503, 'model_not_ready', 'is not ready yet, so try again');
    case 'NEVER_FITS':
    case 'NO_DEVICES':
      return refuse(500, 'model_does_not_fit', 'fits on none of its cards');
    case 'LOAD_FAILED':
    case 'SPAWN_FAILED':
      return refuse(502, 'load_failed', 'could not be loaded');
    case 'ETIMEDOUT':
      return refuse(504, 'server_timeout', 'stopped answering');
    default:
      return refuse(502, 'server_failed', 'did not answer in full');
  }
}

/** `isPlain` gives the error as one string, as Ollama's own clients expect. */
export function sendRefusal({ request, response }: Exchange, refusal: Refusal, isPlain: boolean): void {
  if (response.destroyed || response.writableEnded) return;
  const { status, code, message } = refusal;
  const type = status >= 500 ? 'server_error' : 'invalid_request_error';
  const body = { error: isPlain ? message : { message, type, param: null, code } };
  if (!response.headersSent) {
    if (status === 429 || status === 503) response.setHeader('retry-after', RETRY_AFTER_S);
    // The rest of a body is read and dropped: a client that is still sending would miss an answer that came with a reset.
    request.resume();
    response.removeHeader('content-encoding');
    sendJson(response, status, body);
    return;
  }

  // A stream that merely stops looks complete to OpenAI's clients. The blank line ends any event that was cut in two.
  const canAppend = !response.hasHeader('content-length') && !response.hasHeader('content-encoding');
  const format = canAppend ? String(response.getHeader('content-type')) : '';
  if (format.startsWith('text/event-stream')) response.end(`\n\ndata: ${JSON.stringify(body)}\n\n`);
  else if (format.startsWith('application/x-ndjson')) response.end(`${JSON.stringify(body)}\n`);
  else response.destroy();
}

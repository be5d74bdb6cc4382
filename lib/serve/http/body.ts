// A request that may have to wait is read whole first. Its model can be named at the very end, and Node notices that a
// client has gone only once it has read all that the client sent.
import type { IncomingMessage } from 'node:http';
import { formatBytes } from '../../text/quantities';
import type { Limits } from '../config/types';
import type { Exchange } from './exchange';
import { Refusal } from './refusals';

/** All bodies together may take this many times the limit for one. */
const BODIES_IN_MEMORY = 4;
/** A part of a form, from its boundary on: its headers, of which one names it, a blank line, and its value. */
const MODEL_PART = /^\s*(?:.+\r\n)+?content-disposition: *form-data; *name=("?)model\1\r\n(?:.+\r\n)*\r\n(.*)$/i;
const LONGEST_MODEL_PART = 2000;

export class BodyReader {
  readonly #limits: Limits;
  #heldBytes = 0;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  /** The body counts against the limits until the request has been answered. */
  async read({ request, response, webSocket }: Exchange): Promise<Buffer> {
    if (webSocket) return Buffer.alloc(0);
    const { maxBodyBytes, clientTimeoutMs } = this.#limits;
    const tooLarge = () =>
      new Refusal(413, 'request_too_large', `The body is larger than ${formatBytes(maxBodyBytes)} (maxBody).`);
    if (Number(request.headers['content-length']) > maxBodyBytes) throw tooLarge();

    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      let bytes = 0;
      const stalled = setTimeout(() => request.destroy(), clientTimeoutMs);
      const stop = () => {
        clearTimeout(stalled);
        request.off('data', onData).off('end', onEnd);
        return chunks.splice(0);
      };
      const refuse = (refusal: Refusal) => {
        stop();
        reject(refusal);
      };
      const onEnd = () => resolve(Buffer.concat(stop()));
      const onData = (chunk: Buffer) => {
        stalled.refresh();
        chunks.push(chunk);
        bytes += chunk.length;
        this.#heldBytes += chunk.length;
        if (bytes > maxBodyBytes) refuse(tooLarge());
        else if (this.#heldBytes > BODIES_IN_MEMORY * maxBodyBytes)
          refuse(new Refusal(503, 'overloaded', 'Too many large requests are under way, so try again.'));
      };
      request.on('data', onData).on('end', onEnd);
      response.once('close', () => {
        this.#heldBytes -= bytes;
        if (!request.readableEnded) refuse(new Refusal(400, 'incomplete_body', 'The body ended early.'));
      });
    });
  }
}

/** Undefined unless the body is a JSON object. */
export function fieldsIn(body: Buffer): Record<string, unknown> | undefined {
  try {
    const value = JSON.parse(body.toString());
    return typeof value === 'object' && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Only the parts' headers are looked at. `Response.formData` would copy each file, and block us while it did. */
function modelInForm(body: Buffer, type: string): string | undefined {
  const [, quoted, plain] = /;\s*boundary=(?:"([^"]+)"|([^\s;]+))/i.exec(type) ?? [];
  const delimiter = `\r\n--${quoted ?? plain}`;
  for (let start = 0, end = body.indexOf(delimiter); end >= 0; start = end, end = body.indexOf(delimiter, end + 1)) {
    const part = body.toString('utf8', start, Math.min(end, start + LONGEST_MODEL_PART));
    const model = MODEL_PART.exec(part)?.[2];
    if (model !== undefined) return model;
  }
  return undefined;
}

/** The `model` of a multipart body. Any other body is read as JSON, since `curl -d` calls JSON a form. */
export function modelIn({ headers }: IncomingMessage, body: Buffer): string {
  const type = headers['content-type'] ?? '';
  const model = /^multipart\/form-data/i.test(type) ? modelInForm(body, type) : fieldsIn(body)?.model;
  if (typeof model === 'string') return model;
  throw new Refusal(400, 'model_missing', 'The body must be valid JSON or a multipart form, with a field "model".');
}

// What vramkit must know of a kind of server that runs already.
import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { text } from 'node:stream/consumers';

/** How long a server has for any one question. */
const ANSWER_MS = 5000;

export interface Adapter {
  /** The paths that load nothing, whatever the method. GET, HEAD and OPTIONS never do. All else takes the lease. */
  readonly loadsNothing: RegExp;
  /** The paths whose clients expect an error to be one string. */
  readonly plainErrors?: RegExp;
  /** Whether a request that would take the lease only tells the server to unload. */
  onlyUnloads?(path: string, body: Buffer): boolean;
  /** Whether the server has work that outlives the request that brought it. */
  isBusy(): Promise<boolean>;
  /** Whether it has memory that it would give up if it were told to. */
  isLoaded(): Promise<boolean>;
  /** Tells it to unload, which it may do later. Saying so twice does no harm. */
  tellToUnload(): Promise<void>;
  /** Called when it has not unloaded in time, though it was idle. What it has now need not be asked for again. */
  acceptWhatStays?(): void;
  /** The models that it serves through OpenAI's API, each with the names that it goes by, the listed one first. */
  models?(): Promise<[string, ...string[]][]>;
}

/** Resolves with the JSON at `path`. With a `body` it posts that instead, and resolves with nothing. */
export type Ask = <Answer = undefined>(path: string, body?: object) => Promise<Answer>;

/** Asks the server at `url`. An answer that is no success rejects with an error that has the `status`. */
export const asking =
  (url: URL): Ask =>
  async (path, body) => {
    const signal = AbortSignal.timeout(ANSWER_MS);
    const post = body && { method: 'POST', headers: { 'content-type': 'application/json' } };
    const outgoing = request(new URL(path, url), { ...post, agent: false, signal }).on('error', () => {});
    try {
      const [answer] = (await once(outgoing.end(body && JSON.stringify(body)), 'response')) as [IncomingMessage];
      const [status = 0, content] = [answer.statusCode, await text(answer)];
      if (status >= 300) throw Object.assign(new Error(`${path} answers with status ${status}`), { status });
      return body ? undefined : JSON.parse(content);
    } catch (error) {
      throw signal.aborted ? new Error(`${path} does not answer within ${ANSWER_MS / 1000} s`) : error;
    }
  };

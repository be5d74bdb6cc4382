import { VramkitError } from '../../errors';
import * as check from '../../options/check';
import { printable, shorten } from '../../text/printable';
import { formatDuration, MiB } from '../../text/quantities';
import { get, type Network, type Reply, refusal, retryAfterMs } from '../net/get';
import { downloadOrigins, requireTrusted } from '../net/hosts';
import { withRetries } from '../net/retry';

const REPOSITORY = 'ggml-org/llama.cpp';
const POINTER = 'nightly-tag.txt';
const LARGEST_ANSWER_BYTES = 8 * MiB;

const TAG = /^\w[\w.-]{0,99}$/;

const checkRelease = check.stored({
  tag_name: check.matching('a tag', TAG),
  assets: check.arrayOf(
    check.stored({
      name: check.text,
      browser_download_url: check.url,
      size: check.integer(),
      digest: check.orNull(check.text),
      state: (value, field) => check.text(value ?? 'uploaded', field),
    }),
  ),
});

export type Release = ReturnType<typeof checkRelease>;
export type Asset = Release['assets'][number];

export interface Api extends Network {
  /** Default: `https://api.github.com`. */
  apiUrl?: string;
  token?: string;
}

const failure = (message: string) => new VramkitError('BUILD_UNAVAILABLE', message);

async function textOf({ body }: Reply): Promise<string> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of body) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > LARGEST_ANSWER_BYTES) throw failure("GitHub's answer is larger than 8 MiB, which no release is");
  }
  return Buffer.concat(chunks).toString();
}

/** GitHub may ban a client that goes on while it is limited, so this is never tried again. */
async function rateLimit(reply: Reply, token: string | undefined): Promise<VramkitError | null> {
  if (reply.status !== 403 && reply.status !== 429) return null;
  const spent = reply.header('x-ratelimit-remaining') === '0';
  const askedMs = retryAfterMs(reply);
  if (reply.status === 403 && !spent && !askedMs && !/rate limit/i.test(await textOf(reply))) return null;
  const resetMs = spent ? Number(reply.header('x-ratelimit-reset')) * 1000 - Date.now() : 0;
  const wait = formatDuration(askedMs || (resetMs > 0 ? resetMs : 60_000));
  const hint = token ? '' : ', or set GITHUB_TOKEN: without one, an address has 60 requests an hour';
  return failure(`GitHub's API rate limit is reached (HTTP ${reply.status}). Try again in ${wait}${hint}`);
}

async function fetchRelease(tag: string | undefined, api: Api): Promise<Release> {
  const { apiUrl = 'https://api.github.com', token } = api;
  const url = `${apiUrl.replace(/\/$/, '')}/repos/${REPOSITORY}/releases/${tag ? `tags/${tag}` : 'latest'}`;
  const headers = {
    accept: 'application/vnd.github+json',
    'x-github-api-version': '2022-11-28',
    ...(token && { authorization: `Bearer ${token}` }),
  };
  const what = tag ? `release ${tag}` : 'latest release';
  // A redirect may not leave the API, so neither can the token.
  const text = await withRetries(`the ${what}`, api, () =>
    get({ url, headers, origins: [new URL(url).origin] }, api, async (reply) => {
      if (reply.status === 200) return textOf(reply);
      if (reply.status === 404) throw failure(`${REPOSITORY} has no ${what} (HTTP 404). A tag looks like b11669`);
      if (reply.status === 401 && token) throw failure('GitHub refused GITHUB_TOKEN (HTTP 401). Renew it, or unset it');
      throw (await rateLimit(reply, token)) ?? refusal(url, reply);
    }),
  );
  try {
    return checkRelease(JSON.parse(text), '');
  } catch {
    throw failure(`the answer for the ${what} is not a release; a proxy may have replaced it`);
  }
}

/** A release (by default the latest) or, where that only points to the release with the binaries, that one. */
export async function findRelease(tag: string | undefined, api: Api): Promise<Release> {
  if (tag !== undefined && !TAG.test(tag)) throw check.invalid('tag', 'a tag such as b11669', tag);
  const release = await fetchRelease(tag === 'latest' ? undefined : tag, api);
  const url = release.assets.find(({ name }) => name === POINTER)?.browser_download_url;
  if (!url) return release;
  requireTrusted(url, api.allowHosts);
  const text = await withRetries(POINTER, api, () =>
    get({ url, origins: downloadOrigins(api.allowHosts) }, api, async (reply) => {
      if (reply.status !== 200) throw refusal(url, reply);
      return (await textOf(reply)).trim();
    }),
  );
  if (TAG.test(text)) return fetchRelease(text, api);
  throw failure(`${POINTER} of ${release.tag_name} holds "${printable(shorten(text, 40))}", not a tag. Name a tag`);
}

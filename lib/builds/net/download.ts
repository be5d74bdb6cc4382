import { createHash, type Hash } from 'node:crypto';
import { createReadStream, createWriteStream, existsSync } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { VramkitError } from '../../errors';
import { formatBytes, MiB } from '../../text/quantities';
import type { Archive } from '../pins';
import { get, type Network, type Reply, refusal } from './get';
import { downloadOrigins } from './hosts';
import { TransientError, withRetries } from './retry';

interface Download extends Omit<Archive, 'sha256'> {
  /** Null to learn it. */
  sha256: string | null;
  /** What is there already is taken for the start of the archive. */
  file: string;
  /** The limit where `bytes` is unknown. */
  maxBytes: number;
  onBytes(receivedBytes: number, totalBytes: number | null): void;
}

interface Received {
  hash: Hash;
  bytes: number;
}

const nothing = (): Received => ({ hash: createHash('sha256'), bytes: 0 });

async function onDisk(file: string, signal?: AbortSignal): Promise<Received> {
  const received = nothing();
  if (!existsSync(file)) return received;
  for await (const chunk of createReadStream(file, { signal })) {
    received.hash.update(chunk);
    received.bytes += chunk.length;
  }
  return received;
}

function mismatch({ asset }: Download, problem: string): VramkitError {
  return new VramkitError('BUILD_VERIFICATION', `${asset} ${problem}. Check the pin against the release`);
}

function wrongSize(job: Download, size: string | number): VramkitError {
  return mismatch(job, `has a size of ${size} bytes, not the pinned ${job.bytes}`);
}

/** Adds the reply's body to the file, and stops as soon as the size is too large. Resolves to the announced size. */
async function append(reply: Reply, received: Received, job: Download): Promise<number | null> {
  // The length of a compressed reply says nothing of the bytes that `fetch` hands on.
  const length = reply.header('content-encoding') ? null : reply.header('content-length');
  const announced = length === null ? null : received.bytes + Number(length);
  const limit = (size: number) => {
    if (job.bytes !== null && size > job.bytes) throw wrongSize(job, announced ?? `at least ${size}`);
    if (job.bytes === null && size > job.maxBytes) {
      throw mismatch(job, `is larger than the cap of ${formatBytes(job.maxBytes)}`);
    }
  };
  limit(announced ?? 0);

  let broken: unknown;
  const start = received.bytes;
  async function* counted() {
    try {
      for await (const chunk of reply.body) {
        received.bytes += chunk.length;
        limit(received.bytes);
        received.hash.update(chunk);
        yield chunk;
        job.onBytes(received.bytes, job.bytes ?? announced);
      }
    } catch (error) {
      // Thrown later, so that what has come reaches the disk and the next try goes on from there.
      broken = error;
    }
  }
  await pipeline(counted, createWriteStream(job.file, { flags: start > 0 ? 'r+' : 'w', start, highWaterMark: MiB }));
  if (broken) throw broken;
  if (received.bytes < (announced ?? 0)) throw new TransientError('the connection was cut');
  return announced;
}

/** Streams an archive into its file, going on from where any earlier try stopped. Resolves to its SHA-256. */
export async function download(job: Download, network: Network): Promise<string> {
  const { url, file, sha256 } = job;
  const origins = downloadOrigins(network.allowHosts);
  let received = nothing();
  let mayResume = true;
  const digest = () => received.hash.copy().digest('hex');
  let shortBytes: number | undefined;

  /**
   * A reply that ends short of the pin's size was most likely cut, by the server or by a proxy. The pin is blamed only if
   * its digest matches, or if two tries end at the same place and the server says that the archive ends there.
   */
  function endedShort(announcedBytes: number | null): Error {
    const isConfirmed = received.bytes === shortBytes && (announcedBytes !== null || !mayResume);
    if (isConfirmed || digest() === sha256) return wrongSize(job, received.bytes);
    shortBytes = received.bytes;
    return new TransientError(`it ended after ${received.bytes} of the pinned ${job.bytes} bytes`);
  }

  async function attempt(): Promise<string> {
    received = mayResume ? await onDisk(file, network.signal) : nothing();
    const offset = received.bytes;
    if (offset > 0 && offset === (job.bytes ?? offset) && digest() === sha256) return sha256;
    job.onBytes(offset, job.bytes);
    const headers = offset > 0 ? { range: `bytes=${offset}-` } : undefined;
    const outcome = await get({ url, headers, origins }, network, async (reply) => {
      if (reply.status === 200) received = nothing();
      else if (offset === 0 || (reply.status !== 206 && reply.status !== 416)) throw refusal(url, reply);
      else if (!reply.header('content-range')?.startsWith(`bytes ${offset}-`)) return 'unusable';
      const announcedBytes = await append(reply, received, job);
      if (received.bytes < (job.bytes ?? 0)) throw endedShort(announcedBytes);
      return reply.status === 200 ? 'whole' : 'resumed';
    });
    if (outcome !== 'unusable' && (sha256 === null || digest() === sha256)) return digest();
    if (outcome === 'whole') throw mismatch(job, `has the SHA-256 digest ${digest()}, not the pinned ${sha256}`);
    // The fault may lie in the part that was kept, so only a download in one piece can condemn the archive.
    mayResume = false;
    return attempt();
  }

  return withRetries(job.asset, network, attempt, () => received.bytes);
}

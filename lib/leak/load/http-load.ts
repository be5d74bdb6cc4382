import { access, constants, readFile, stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { finished } from 'node:stream/promises';
import { messageOf, VramkitError } from '../../errors';
import { formatBytes, MiB } from '../../text/quantities';
import type { LeakTestOptions, Load } from '../options';
import { type Endpoint, type Exchange, send } from './endpoint';

const LARGEST_UPLOAD_BYTES = 1024 * MiB;
const MEDIA_TYPES: Record<string, string> = {
  flac: 'audio/flac',
  jpeg: 'image/jpeg',
  jpg: 'image/jpeg',
  json: 'application/json',
  mp3: 'audio/mpeg',
  mp4: 'video/mp4',
  pdf: 'application/pdf',
  png: 'image/png',
  txt: 'text/plain',
  wav: 'audio/wav',
};

type Content = Pick<Exchange, 'body' | 'headers'>;
type Upload = [field: string, choices: (string | File)[]];

/** The load that sends the request that the options describe. */
export async function httpLoad(service: Endpoint, options: LeakTestOptions): Promise<Load> {
  const contentOf = await contents(options);
  const { method = contentOf ? 'POST' : 'GET' } = options;
  return async ({ index, signal }) => {
    const response = await send(service, { method, signal, ...(await contentOf?.(index)) });
    // A streamed answer holds its memory until the last byte.
    await finished(response.resume());
  };
}

async function contents({ body, form, files }: LeakTestOptions) {
  if (body !== undefined) {
    const bytes = Buffer.from(body);
    const content = { body: bytes, headers: { 'content-type': mediaTypeOf(bytes) } };
    return async (): Promise<Content> => content;
  }
  if (!form && !files) return null;
  const uploads = Object.entries(files ?? {}).map(([field, choices]): Upload => [field, [choices].flat()]);
  for (const file of uploads.flatMap(([, choices]) => choices)) if (typeof file === 'string') await checkUpload(file);
  const encode = (index: number) => multipart(form ?? {}, uploads, index);
  // A corpus may be larger than memory, so its files are read as they are needed.
  if (uploads.some(([, choices]) => choices.length > 1)) return encode;
  const only = await encode(0);
  return async () => only;
}

function mediaTypeOf(body: Buffer): string {
  try {
    JSON.parse(body.toString());
    return 'application/json';
  } catch {
    return 'application/octet-stream';
  }
}

/** Refuses a file that cannot be sent again and again. */
export async function checkUpload(path: string): Promise<void> {
  try {
    const status = await stat(path);
    if (!status.isFile()) throw new Error('it is not a file');
    if (status.size > LARGEST_UPLOAD_BYTES) throw new Error(`it is larger than ${formatBytes(LARGEST_UPLOAD_BYTES)}`);
    await access(path, constants.R_OK);
  } catch (cause) {
    throw new VramkitError('INVALID_OPTION', `cannot send ${path}: ${messageOf(cause)}`, { cause });
  }
}

async function multipart(fields: Record<string, string>, uploads: Upload[], index: number): Promise<Content> {
  const form = new FormData();
  for (const [field, value] of Object.entries(fields)) form.append(field, value);
  for (const [field, choices] of uploads) {
    const file = choices[index % choices.length] as string | File;
    form.append(field, typeof file === 'string' ? await fileAt(file) : file);
  }
  const encoded = new Response(form);
  return { body: new Uint8Array(await encoded.arrayBuffer()), headers: Object.fromEntries(encoded.headers) };
}

async function fileAt(path: string): Promise<File> {
  const type = MEDIA_TYPES[/\.([a-z\d]{3,4})$/i.exec(path)?.[1]?.toLowerCase() ?? ''];
  return new File([await readFile(path)], basename(path), { type });
}

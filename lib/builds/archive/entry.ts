/** The heading of one entry of an archive. Its paths are as the archive gives them, and not to be trusted. */
export type Entry = { path: string; bytes: number } & (
  | { type: 'file'; runnable: boolean }
  | { type: 'symlink' | 'hardlink'; target: string }
  | { type: 'folder' | 'other' }
);

/** An archive in order: each entry's heading, and after a file's its content, never more than `bytes`. */
export type Pieces = AsyncGenerator<Entry | Buffer>;

/** Large enough that the hand-overs to the thread pool cost little. */
export const CHUNK_BYTES = 256 * 1024;

import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import { hostPlatform, KEY, platformOf } from '../keys';
import { executableIn } from '../store/slot';

export const FIT_PARAMS = 'llama-fit-params';

/** This machine's installed builds: CUDA, the newest first, then other accelerators, then the CPU's. */
function installedFolders(root: string): string[] {
  const runtime = join(root, 'runtime');
  const platform = hostPlatform();
  const names = existsSync(runtime) ? readdirSync(runtime) : [];
  const keys = names.filter((name) => KEY.test(name) && platformOf(name) === platform);
  const rank = (key: string) => (key.includes('cuda') ? 0 : key === platform ? 2 : 1);
  return keys
    .sort((a, b) => rank(a) - rank(b) || b.localeCompare(a, 'en', { numeric: true }))
    .map((key) => join(runtime, key));
}

/** `llama-fit-params` in an installed build, on PATH, or beside the `llama-server` that PATH links to. */
export function findFitParams(root: string | undefined): string | undefined {
  const onPath = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  const firstIn = (folders: string[], name: string) =>
    folders.map((folder) => executableIn(resolve(folder), name)).find(Boolean);
  const program = firstIn([...(root ? installedFolders(root) : []), ...onPath], FIT_PARAMS);
  const server = program ? undefined : firstIn(onPath, 'llama-server');
  return server ? firstIn([dirname(realpathSync(server))], FIT_PARAMS) : program;
}

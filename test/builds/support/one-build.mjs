import { join } from 'node:path';
import { expect } from 'vitest';
import { installBuild } from '../../../lib/builds/index';
import { scratch } from '../../support/scratch.mjs';
import { contents, standIn } from './github.mjs';

export const KEY = 'linux-x64';

/** Publishes one archive as the CPU build. `pin` amends its pin, and the rest goes to the stand-in. */
export async function oneBuild(archive, { pin, asMirror, ...serving } = {}) {
  const github = await standIn({ asMirror });
  const root = join(scratch(), 'root');
  const pins = { builds: { [KEY]: { ...github.asset('cpu.bin', archive, serving), ...pin } } };
  const options = { pins, root, key: KEY, ...(asMirror ? { allowHosts: [github.origin] } : { fetch: github.fetch }) };
  const install = (more) => installBuild({ ...options, ...more });
  return {
    github,
    root,
    options,
    install,
    folder: join(root, 'runtime', KEY),
    /** The install fails in this way, and leaves nothing in the root or beside it. */
    async refuses(code, message, more) {
      await expect(install(more)).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
      expect(contents(join(root, '..')).filter((path) => !/^root(\/runtime)?$/.test(path))).toEqual([]);
    },
    /** The root holds these files as the build, its record, and nothing else. */
    holds(...names) {
      const expected = [`runtime/${KEY}`, `runtime/${KEY}.json`, ...names.map((name) => `runtime/${KEY}/${name}`)];
      expect(contents(root)).toEqual(expected.sort());
    },
  };
}

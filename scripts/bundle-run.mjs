// `vramkit run` stands before every job, and opening its 150 modules one by one would take longer than all its work.
// So they are joined into dist/cli/commands/run.js. Dependencies stay ordinary packages.
import { readFile } from 'node:fs/promises';
import { dirname, join, relative, sep } from 'node:path';
import { build } from 'esbuild';
import { inRoot } from './staleness.mjs';

const ENTRY = inRoot('lib/cli/commands/run.ts');
/** Left out: three that hold a class or some state which cli/main.js shares, and one that is loaded only without NVML. */
const APART = ['lib/errors', 'lib/cli/terminal', 'lib/text/advice', 'lib/probe/smi/source'].map((path) =>
  join(inRoot(path)),
);

const fromEntry = (path) => relative(dirname(ENTRY), path).replaceAll(sep, '/');

const plugin = {
  name: 'vramkit',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^\./ }, ({ path, resolveDir }) => {
      const target = join(resolveDir, path);
      return APART.includes(target) ? { path: fromEntry(target), external: true } : undefined;
    });
    // A module that finds a file beside itself must go on looking beside its own copy in dist/.
    onLoad({ filter: /\.ts$/ }, async ({ path }) => {
      const located = (target) => `require('node:path').join(module.path, ${JSON.stringify(fromEntry(target))})`;
      const contents = (await readFile(path, 'utf8'))
        .replaceAll('__dirname', located(dirname(path)))
        .replaceAll('__filename', located(path.replace(/ts$/, 'js')));
      return { contents, loader: 'ts' };
    });
  },
};

await build({
  entryPoints: [ENTRY],
  outfile: inRoot('dist/cli/commands/run.js'),
  absWorkingDir: inRoot('.'),
  bundle: true,
  packages: 'external',
  platform: 'node',
  target: 'node20',
  // Node parses it faster so. Names are kept, and stack traces stay readable.
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  plugins: [plugin],
  logLevel: 'warning',
});

// Node spends about as long finding and opening fifty small modules as it does starting. So the two files that are on
// everyone's path are written again with their imports inside them. The rest of dist/ stays one file for each source.
import { dirname, relative, resolve, sep } from 'node:path';
import { build } from 'rolldown';
import { inRoot } from './staleness.mjs';

/** For each entry, what it goes on loading from dist/: what must exist only once, and what it seldom needs. */
const OUTSIDE = {
  index: /^(errors|native|pool|probe\/(nvml|smi|simulator)\/.*)$/,
  'cli/main': /^(errors|native|probe\/smi\/.*|cli\/commands\/(?!run$).*|\.\.\/package\.json)$/,
};

const between = (from, to) => relative(from, to).replaceAll(sep, '/');

for (const [entry, outside] of Object.entries(OUTSIDE)) {
  const input = inRoot(`lib/${entry}.ts`);
  const resolveId = (id, importer) => {
    if (!importer) return null;
    if (!id.startsWith('.')) return { id, external: true };
    const path = resolve(dirname(importer), id);
    if (!outside.test(between(inRoot('lib'), path))) return null;
    return { id: between(dirname(input), path).replace(/^(?!\.)/, './'), external: true };
  };
  await build({
    input,
    platform: 'node',
    makeAbsoluteExternalsRelative: false,
    plugins: [{ name: 'outside', resolveId }],
    output: {
      file: inRoot(`dist/${entry}.js`),
      format: 'cjs',
      strict: true,
      esModule: true,
      codeSplitting: false,
      dynamicImportInCjs: false,
      comments: false,
    },
  });
}

// These libraries install 7 MB of builds for browsers, sources and tests, for a little code, and commander loads
// faster as one file. So that code goes into dist/vendor/, with their licences. None of them shows in our public types.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { build } from 'rolldown';
import { inRoot } from './staleness.mjs';

const LIBRARIES = ['commander', 'csv-parse/sync', 'fast-xml-parser', 'prom-client'];

const vendored = (name) => inRoot(`dist/vendor/${name.replace('/', '-')}.js`);

function redirectRequires(path) {
  const before = readFileSync(path, 'utf8');
  const after = before.replace(/require\((['"])([^'"]+)\1\)/g, (call, _quote, name) => {
    if (!LIBRARIES.includes(name)) return call;
    return `require('./${relative(dirname(path), vendored(name)).replaceAll(sep, '/')}')`;
  });
  if (after !== before) writeFileSync(path, after);
}

function licenceOf(folder) {
  const { name, version, license, author } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
  const terms = file ? readFileSync(join(folder, file), 'utf8') : `${license}, by ${author?.name ?? author}`;
  return `## ${name} ${version}\n\n${terms.trim()}\n`;
}

for (const path of readdirSync(inRoot('dist'), { recursive: true })) {
  if (path.endsWith('.js')) redirectRequires(join(inRoot('dist'), path));
}

const packages = new Set();
for (const name of LIBRARIES) {
  const { output } = await build({
    input: name,
    cwd: inRoot('.'),
    platform: 'node',
    output: { file: vendored(name), format: 'cjs', comments: false },
  });
  for (const id of output[0].moduleIds) {
    const folder = /^.*node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/.exec(id)?.[0];
    if (folder) packages.add(folder);
  }
}
writeFileSync(inRoot('dist/vendor/LICENSES.md'), [...packages].sort().map(licenceOf).join('\n'));

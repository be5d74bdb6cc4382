// Every ```js block of the README and the manual runs, and every link leads somewhere.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, start } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

const names = [
  'README.md',
  'CHANGELOG.md',
  'CONTRIBUTING.md',
  ...readdirSync(join(ROOT, 'docs')).flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : [])),
];
const pages = names.map((page) => ({ page, text: readFileSync(join(ROOT, page), 'utf8') }));
const examples = pages.flatMap(({ page, text }) =>
  [...text.matchAll(/^```js\n(.*?)^```/gms)].map(([, source], index) => ({ page, number: index + 1, source })),
);

test('the README has an example that runs', () => {
  expect(examples.map(({ page }) => page)).toContain('README.md');
});

test.for(examples)('$page, example $number', async ({ source }) => {
  const env = { VRAMKIT_SIMULATE: '2x24G', VRAMKIT_STATE_DIR: scratch(), CUDA_VISIBLE_DEVICES: undefined };
  const { status, stderr } = await start(process.execPath, ['--input-type=module', '-e', source], { env }).ended;
  expect(status, stderr).toBe(0);
});

test.for(pages)('$page has no dead link', ({ page, text }) => {
  const anchorsOf = (path) =>
    [...readFileSync(path, 'utf8').matchAll(/^#+ (.+)$/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const prose = text.replace(/^```.*?^```/gms, '');
  const dead = [...prose.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].filter(([, file, anchor]) => {
    const path = file ? join(ROOT, dirname(page), file) : join(ROOT, page);
    return !existsSync(path) || (anchor && !anchorsOf(path).includes(anchor));
  });
  expect(dead.map(([link]) => link)).toEqual([]);
});

// The ledger's tests again, with this process and all its children under an imitation of Windows' rules for open files.
import { chmodSync, copyFileSync, mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { node } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

// Some children run as other users, who may not be able to read the clone.
const folder = mkdtempSync(join(tmpdir(), 'vramkit-rules-'));
const rules = join(folder, 'windows-rules.cjs');
copyFileSync(new URL('support/windows-rules.cjs', import.meta.url), rules);
for (const path of [folder, rules]) chmodSync(path, 0o755);
afterAll(() => rmSync(folder, { recursive: true }));

process.env.NODE_OPTIONS = `--require ${JSON.stringify(rules)}`;
createRequire(import.meta.url)(rules);

test('the rules are in force', async () => {
  const source = `
    const fs = require('node:fs');
    const code = (act) => { try { act(); } catch (error) { return error.code; } };
    for (const name of ['a.lease', 'b.lease']) fs.writeFileSync(name, '');
    const replacing = code(() => fs.renameSync('a.lease', 'b.lease'));
    fs.unlinkSync('a.lease');
    console.log(replacing, code(() => fs.lstatSync('a.lease')), code(() => fs.openSync('a.lease', 'wx')));`;
  expect((await node(source, { cwd: scratch() }).ended).stdout).toBe('EPERM EPERM EPERM\n');
});

await import('./ledger.test.mjs');
await import('./ledger-files.test.mjs');

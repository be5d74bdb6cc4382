// What package.json promises of the packages that an install brings.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import semver from 'semver';
import { expect, test } from 'vitest';
import { ROOT } from './support/children.mjs';

const read = (...path) => readFileSync(join(ROOT, ...path), 'utf8');
const { engines, dependencies } = JSON.parse(read('package.json'));
const installed = Object.entries(JSON.parse(read('package-lock.json')).packages).filter(([, { dev }]) => !dev);

test('every dependency accepts the oldest Node that engines does, and each later line with long-term support', () => {
  const versions = [semver.minVersion(engines.node).version, '22.0.0', '24.0.0'];
  const refusing = installed.filter(
    ([, one]) => !versions.every((node) => semver.satisfies(node, one.engines?.node ?? '*')),
  );
  expect(refusing.map(([folder]) => folder)).toEqual([]);
});

test('every dependency is used, and none through a private name', () => {
  const files = readdirSync(join(ROOT, 'lib'), { recursive: true }).filter((path) => path.endsWith('.ts'));
  const source = [...files.map((path) => read('lib', path)), read('binding.gyp')].join('\n');
  expect(Object.keys(dependencies).filter((name) => !new RegExp(`'${name}['/]`).test(source))).toEqual([]);
  expect(source.match(/.*[\w)]\._[a-z].*/g)).toBeNull();
});

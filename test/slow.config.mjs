import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { CHAOS, COMMON, SLOW } from '../vitest.config.mjs';

const root = fileURLToPath(new URL('..', import.meta.url));

export const project = (name, test) => ({ extends: true, test: { name, ...test } });
export const suiteOf = (projects) => defineConfig({ root, test: { ...COMMON, projects } });

/** This test takes every core, so it runs by itself, after the others. */
export const chaos = project('chaos', { include: [CHAOS], sequence: { groupOrder: 1 } });

export default suiteOf([project('slow', { include: SLOW }), chaos]);

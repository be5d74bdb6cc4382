import { defineConfig } from 'vitest/config';
import usual from '../../vitest.config.mjs';

export default defineConfig({
  test: { ...usual.test, projects: undefined, include: ['test/gpu/real-card.mjs'], reporters: ['verbose'] },
});

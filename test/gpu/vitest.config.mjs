import { defineConfig } from 'vitest/config';
import usual from '../../vitest.config.mjs';

export default defineConfig({ test: { ...usual.test, include: ['test/gpu/real-card.mjs'], reporters: ['verbose'] } });

import { randomUUID } from 'node:crypto';

/** 32 letters and digits. Not from `Math.random`, which programs seed and replace. */
export const newId = (): string => randomUUID().replaceAll('-', '');

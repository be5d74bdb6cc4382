import { randomUUID } from 'node:crypto';

/** Returns 32 random letters and digits. `Math.random` is not used, because programs seed it or replace it. */
export const newId = (): string => randomUUID().replaceAll('-', '');

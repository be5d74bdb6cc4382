// Every entry point loads this first. In an ESM bundle, `require` fails with words that name no remedy.
import { VramkitError } from './errors';

try {
  require('node:path');
} catch (cause) {
  const message =
    'vramkit cannot run inside an ESM bundle. Mark it external (esbuild: --external:vramkit), and install it beside the bundle.';
  throw new VramkitError('MISSING_DEPENDENCY', message, { cause });
}

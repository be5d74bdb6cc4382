// Loads the built core, as it is or with one fix undone.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { compileFunction } from 'node:vm';
import { ROOT } from '../../support/children.mjs';

const LEASES = join(ROOT, 'dist/leases');
const MODULES = [
  'decide/eviction',
  'decide/forecasts',
  'decide/leftovers',
  'host-state',
  'job/amendments',
  'job/end-lease',
  'job/process-cache',
  'ledger/memory-ledger',
  'model/devices',
  'queue/asks',
  'queue/claims',
  'queue/round',
];

/** `undo` is a module under lib/leases, a piece of its code, and what to put in its place. */
export function loadCore([module, code, replacement] = []) {
  const loaded = new Map();
  function load(file) {
    if (loaded.has(file)) return loaded.get(file);
    let source = readFileSync(file, 'utf8');
    if (module && file === join(LEASES, `${module}.js`)) {
      if (!source.includes(code)) throw new Error(`${module} no longer has "${code}"`);
      source = source.replace(code, replacement);
    }
    const real = createRequire(file);
    const require = (name) => (real.resolve(name).startsWith(LEASES) ? load(real.resolve(name)) : real(name));
    loaded.set(file, {});
    compileFunction(source, ['exports', 'require', '__dirname'], { filename: file })(
      loaded.get(file),
      require,
      dirname(file),
    );
    return loaded.get(file);
  }
  return Object.assign({}, ...MODULES.map((name) => load(join(LEASES, `${name}.js`))));
}

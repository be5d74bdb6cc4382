// Package managers, with a registry on loopback that serves the packages in node_modules, and with a cache of its own.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { create as createTar } from 'tar';
import { afterAll } from 'vitest';
import { ROOT } from '../../support/children.mjs';

export const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));

function serve(request, response) {
  const path = decodeURIComponent(request.url.slice(1));
  const { packages } = readJson(ROOT, 'package-lock.json');
  const installed = Object.keys(packages).filter((folder) => folder && existsSync(join(ROOT, folder, 'package.json')));
  const packed = installed.find((folder) => path === `-/${folder}.tgz`);
  if (packed) {
    const contents = readdirSync(join(ROOT, packed)).filter((name) => name !== 'node_modules');
    const cwd = join(ROOT, packed);
    // A leading @ would mean "the entries of this archive".
    return createTar(
      { cwd, prefix: 'package', gzip: { level: 0 } },
      contents.map((name) => name.replace(/^@/, './@')),
    ).pipe(response);
  }
  const versions = installed
    // The lock file names a package only where it is installed under an alias.
    .filter((folder) => (packages[folder].name ?? folder.split('node_modules/').at(-1)) === path)
    .map((folder) => {
      const manifest = readJson(ROOT, folder, 'package.json');
      return [manifest.version, { ...manifest, dist: { tarball: `http://${request.headers.host}/-/${folder}.tgz` } }];
    });
  response.writeHead(versions.length > 0 ? 200 : 404, { 'content-type': 'application/json' });
  // Yarn adds the latest node-gyp to a package that has a binding.gyp.
  const tags = { latest: versions[0]?.[0] };
  response.end(JSON.stringify({ name: path, 'dist-tags': tags, versions: Object.fromEntries(versions) }));
}

/** For the top of a test file. `folder(name)` makes an empty one, which lasts until the file's last test. */
export async function workshop() {
  const top = mkdtempSync(join(tmpdir(), 'vramkit-package-'));
  const registry = createServer(serve).listen(0, '127.0.0.1');
  await once(registry, 'listening');
  afterAll(() => {
    registry.close().closeAllConnections();
    rmSync(top, { recursive: true, force: true });
  });

  writeFileSync(join(top, 'npmrc'), 'audit=false\nfund=false\nupdate-notifier=false\nnoproxy=127.0.0.1\n');
  const url = `http://127.0.0.1:${registry.address().port}/`;
  const clean = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_|YARN_|BUN_|VRAMKIT_)/i.test(name))),
    VRAMKIT_HISTORY: 'off',
    npm_config_registry: url,
    npm_config_cache: join(top, 'cache'),
    npm_config_store_dir: join(top, 'store'),
    npm_config_cache_dir: join(top, 'pnpm-cache'),
    npm_config_userconfig: join(top, 'npmrc'),
    YARN_NPM_REGISTRY_SERVER: url,
    YARN_UNSAFE_HTTP_WHITELIST: '127.0.0.1',
    YARN_GLOBAL_FOLDER: join(top, 'yarn'),
    YARN_ENABLE_TELEMETRY: '0',
    YARN_ENABLE_IMMUTABLE_INSTALLS: '0',
    YARN_NPM_MINIMAL_AGE_GATE: '0',
    BUN_CONFIG_REGISTRY: url,
    BUN_INSTALL_CACHE_DIR: join(top, 'bun'),
    DO_NOT_TRACK: '1',
  };

  /** Resolves with { status, stdout, stderr, output }. */
  const runner = (program) => (cwd, args, env) =>
    new Promise((resolve) => {
      execFile(program, args, { cwd, env: { ...clean, ...env } }, (error, stdout, stderr) =>
        resolve({ status: error ? error.code : 0, stdout, stderr, output: stdout + stderr }),
      );
    });

  return {
    folder(name) {
      mkdirSync(join(top, name));
      return join(top, name);
    },
    runner,
    npm: runner('npm'),
    pnpm: runner(join(ROOT, 'node_modules/.bin/pnpm')),
    node: runner(process.execPath),
  };
}

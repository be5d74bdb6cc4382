// Each project has its own node_modules, so two versions often share a host. They must never overbook a card.
import { describe, expect, test } from 'vitest';
import { CLI, node, ROOT, start } from '../support/children.mjs';
import { IS_NIGHTLY } from '../support/nightly.mjs';
import { cards } from './support/cards.mjs';
import { RELEASES, release } from './support/release.mjs';

const GiB = 1024 ** 3;
/** The latest release, or under `test:nightly` all the earlier ones. */
const VERSIONS = IS_NIGHTLY ? Object.keys(RELEASES).slice(0, -1) : Object.keys(RELEASES).slice(-1);

/** Says `started`, takes its memory at the first line of input, and ends when the input does. */
const job = (size) => `
  console.log('started');
  process.stdin.once('data', () => { require('vramkit/testing').allocate('${size}'); console.log('allocated'); });`;

/** Takes its memory late, as a model server does, and dies if there is none. */
const slowStarter = (size) =>
  `setTimeout(() => { require('vramkit/testing').allocate('${size}'); setTimeout(() => {}, 200); }, 200);`;

/** Both versions on one card of 24 GiB. */
function upgrade(context, released) {
  const { env } = cards('24G');
  const version = ({ cli, root }) => {
    const command = (...args) => start(process.execPath, [cli, ...args], { env });
    return {
      cli,
      run: (flags, source = '') => command('run', ...flags.split(' '), '--', process.execPath, '-e', source),
      command,
      program: (source) => node(source, { env, cwd: root }),
      status: async () => JSON.parse((await command('status', '--json').ended).stdout),
    };
  };
  return { old: version(release(context, released)), new: version({ cli: CLI, root: ROOT }) };
}

test.runIf(process.platform === 'linux').for(VERSIONS)(
  '%s leaves the card of a resized lease alone, and draws on it up to its size',
  async (released, context) => {
    const { old, new: today } = upgrade(context, released);
    const holder = today.program(`require('vramkit').GpuPool.create().then(async (pool) => {
    const lease = await pool.acquire({ vram: '4G', onEvict: () => console.log('asked') });
    await lease.setIdle(true);
    console.log(lease.id);
    for await (const size of require('node:readline').createInterface(process.stdin)) {
      await lease.resize(size);
      console.log('is', size);
    }
  });`);
    for (const size of [16, 8]) {
      holder.stdin.write(`${size}G\n`);
      await holder.says(`is ${size}G`);
      const under = `process.env.VRAMKIT_LEASE = '${holder.output.stdout.split('\n')[0]}';`;
      const ask = (asked, before = '') =>
        old.program(`${before} require('vramkit').GpuPool.create({ scope: 'host' })
          .then((pool) => pool.use({ vram: '${asked}G', timeoutMs: 0 }, () => 'granted'))
          .catch(({ code }) => code).then(console.log)`).ended;
      expect(await ask(1)).toMatchObject({ stdout: 'ACQUIRE_TIMEOUT\n', stderr: '' });
      expect(await ask(size + 1, under)).toMatchObject({ stdout: 'NEVER_FITS\n' });
      expect(await ask(size, under)).toMatchObject({ stdout: 'granted\n' });
    }
  },
);

describe.runIf(process.platform === 'linux').for(
  VERSIONS.flatMap((released) => [
    [released, 'old', 'new'],
    [released, 'new', 'old'],
  ]),
)('beside %s, the %s version holds and the %s one asks', ([released, holding, asking]) => {
  const sides = (context) => {
    const versions = upgrade(context, released);
    return [versions[holding], versions[asking]];
  };
  const admits = async (version, flags) => {
    const { status, stderr } = await version.run(`${flags} --wait 0`).ended;
    expect([0, 124], stderr).toContain(status);
    return status === 0;
  };

  test('a lease is shown, and has its card to itself before and after it is allocated', async (context) => {
    const [holder, asker] = sides(context);
    const first = holder.run('--vram 16G --label first', job('10G'));
    await first.says('started');
    expect([await admits(asker, '--vram 1G'), await admits(asker, '--label unsized')]).toEqual([false, false]);
    first.stdin.write('\n');
    await first.says('allocated');
    expect(await asker.status()).toMatchObject({
      leases: [{ label: 'first', vramBytes: 16 * GiB }],
      warnings: [],
    });
    expect(await admits(asker, '--vram 1G')).toBe(false);
  });

  test('a lease with no size has the card to itself', async (context) => {
    const [holder, asker] = sides(context);
    await holder.run('--label alone', job('1G')).says('started');
    expect(await admits(asker, '--vram 1G')).toBe(false);
  });

  test('a release wakes a waiter that does not poll, and so does a kill', async (context) => {
    const [holder, asker] = sides(context);
    const client = (version) =>
      version.program(`
        require('vramkit').GpuPool.create({ scope: 'host', pollIntervalMs: 3600000 }).then((pool) =>
          pool.use({ vram: '20G', onWait: () => console.log('waiting') }, () => {
            console.log('held');
            return new Promise((resolve) => process.stdin.once('data', resolve));
          }));`);
    for (const end of [(child) => child.stdin.write('\n'), (child) => child.kill('SIGKILL')]) {
      const first = client(holder);
      await first.says('held');
      const second = client(asker);
      await second.says('waiting');
      end(first);
      await second.says('held');
      second.stdin.end('\n');
      await second.ended;
    }
  });

  test('a request under the lease draws on it', async (context) => {
    const [holder, asker] = sides(context);
    const nested = (size) =>
      holder.command('run', '--vram', '20G', '--', process.execPath, asker.cli, 'run', '--vram', size, 'true').ended;
    expect(await nested('16G')).toMatchObject({ status: 0 });
    expect(await nested('21G')).toMatchObject({ status: 125, stderr: expect.stringContaining('NEVER_FITS') });
  });
});

test.runIf(process.platform === 'linux').for(VERSIONS)(
  "jobs of %s and today's race, and none runs out",
  async (released, context) => {
    const versions = Object.values(upgrade(context, released));
    const jobs = ['13G', '13G', '9G', '9G', '16G', '16G', '7G', '7G', '11G', '11G'].map((size, index) =>
      versions[index % 2].run(`--vram ${size}`, slowStarter(size)),
    );
    for (const { ended } of jobs) expect(await ended).toMatchObject({ status: 0 });
  },
);

// What programs did on a real card, replayed through the library.
import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { host } from '../leases/support/host.mjs';
import {
  ALLOCATE,
  bytes,
  CONTROL,
  caller,
  FREE,
  GiB,
  HEAP,
  limitedJob,
  MiB,
  NO_MEMORY,
  OVERHEAD,
  words,
} from './support/job.mjs';

const FOLDER = new URL('traces/', import.meta.url);
const TOTALS = [7, 8, 9, 0x20];
const FREE_INDEX = 0x16;
const INLINE = 0x20801303;

/** One object for each call: its kind, its fields as text, and the bytes that were recorded for it. */
function callsIn(name) {
  const calls = [];
  for (const line of readFileSync(new URL(name, FOLDER), 'utf8').trimEnd().split('\n')) {
    const [kind, ...rest] = line.trim().split(' ');
    if (line.startsWith(' ')) calls.at(-1).recorded[kind] = Buffer.from(rest[0], 'hex');
    else {
      const pairs = rest.map((pair) => pair.split('='));
      const hex = (key) => Number.parseInt(pairs.find(([candidate]) => candidate === key)?.[1] ?? '0', 16);
      calls.push({ kind, line, pairs, hex, text: Object.fromEntries(pairs), recorded: {} });
    }
  }
  return calls;
}

/** Plays one call after another, and keeps the totals that the trace implies. */
class Replay {
  used = 0;
  peak = 0;
  refusals = 0;
  comparedBytes = 0;
  #ofClient = new Map();
  #held = new Map();
  #cudaStarts = 0;

  /** With a `job` of the caller's and a limit of Infinity, sizes must come back as the driver gave them. */
  constructor(limitBytes, job = limitedJob(limitBytes)) {
    this.limitBytes = limitBytes;
    this.job = job;
    this.latest = caller(this.job.env);
  }

  #processOf({ hex }) {
    // CUDA makes one object of this class when it starts, so a second one is a second process's.
    if (hex('class') === 0xcb33 && this.#cudaStarts++ > 0) this.latest = caller(this.job.env);
    if (!this.#ofClient.has(hex('client'))) this.#ofClient.set(hex('client'), this.latest);
    return this.#ofClient.get(hex('client'));
  }

  #change(call, by) {
    const owner = this.#processOf(call);
    this.#held.set(owner, (this.#held.get(owner) ?? 0) + by);
    this.used += by;
    this.peak = Math.max(this.peak, this.used);
  }

  #same(answer, recorded) {
    if (!recorded) return;
    expect(answer.toString('hex')).toBe(recorded.toString('hex'));
    this.comparedBytes += recorded.length;
  }

  async object(call, kind = call.hex('class'), parent = call.hex('parent'), parameters = 'null') {
    const { hex, recorded } = call;
    const argument = recorded.arg ?? bytes(48, { 0: hex('client'), 4: parent, 8: hex('handle'), 12: kind });
    const answer = await this.#processOf(call).call(ALLOCATE, argument, recorded.params ?? parameters);
    expect(answer).toMatchObject({ result: 0, reached: 1, argument });
  }

  device(call) {
    return this.object(call, 0x80, call.hex('client'), words(Number(call.text.instance)));
  }

  #allocate(call, size, handle) {
    const { hex, recorded } = call;
    const argument = recorded.arg ?? bytes(48, { 0: hex('client'), 4: hex('parent'), 8: handle, 12: 0x40 });
    const parameters = Buffer.from(recorded.params ?? bytes(128, { 24: hex('attr') }));
    parameters.writeBigUInt64LE(BigInt(size), 64);
    return this.#processOf(call).call(ALLOCATE, argument, parameters);
  }

  async alloc48(call) {
    const answer = await this.#allocate(call, call.text.asked, call.hex('handle'));
    expect([answer.argument.readUInt32LE(40), answer.parameters.readBigUInt64LE(64)]).toEqual([
      0,
      BigInt(call.text.got),
    ]);
    this.#same(answer.argument, call.recorded.arg);
    this.#same(answer.parameters, call.recorded.params);
    this.#change(call, Number(call.text.got));
    this.lastAllocation = call;
  }

  async refuse({ text }) {
    const answer = await this.#allocate({ ...this.lastAllocation, recorded: {} }, text.bytes, 0xfeed);
    expect([answer.result, answer.reached, answer.argument.readUInt32LE(40)]).toEqual([0, 0, NO_MEMORY]);
    const refused = { times: ++this.refusals, askedBytes: Number(text.bytes), usedBytes: Number(text.used) };
    expect(this.job.count.read().refused).toEqual(refused);
  }

  /** Asks for what the recorded limit refused, and frees it again, so that the rest of the trace still holds. */
  async tryRefused({ text }) {
    const call = { ...this.lastAllocation, recorded: {} };
    const status = (await this.#allocate(call, text.bytes, 0xfeed)).argument.readUInt32LE(40);
    if (status === 0) await this.#processOf(call).call(FREE, words(call.hex('client'), 0, 0xfeed, 0));
    return status;
  }

  async heap(call) {
    if (!call.recorded.arg) return; // the prototype's note on a call that took no video memory
    const argument = Buffer.from(call.recorded.arg);
    argument.writeBigUInt64LE(BigInt(call.text.asked), 88);
    this.#same(
      (await this.#processOf(call).call(call.recorded.request.readUInt32LE(), argument)).argument,
      call.recorded.arg,
    );
    expect(call.recorded.request.readUInt32LE()).toBe(HEAP);
    this.#change(call, Number(call.text.got));
  }

  // The trace has a line for each block that a call freed, and the call's bytes after the last.
  async free(call, next) {
    this.#change(call, -Number(call.text.bytes));
    if (next?.kind === 'free' && next.text.by === call.text.by) return 'unfinished';
    const argument = call.recorded.arg ?? words(call.hex('client'), 0, call.hex('by'), 0);
    this.#same((await this.#processOf(call).call(FREE, argument)).argument, call.recorded.arg);
  }

  async fbinfo(call) {
    const { hex, pairs, text, recorded } = call;
    const own = pairs.slice(4).map(([index, kib]) => [Number.parseInt(index, 16), Number(kib)]);
    const argument = recorded.arg ?? bytes(32, { 0: hex('client'), 4: hex('object'), 8: hex('cmd'), 24: 1028 });
    const parts =
      hex('cmd') === INLINE
        ? [words(own.length, ...own.flat()), '-']
        : [words(own.length, 0, 0, 0), words(...own.flat())];
    const asker = this.#processOf(call);
    const answer = await asker.call(CONTROL, argument, ...parts, text.from);

    const withOverhead = new Set([asker, ...[...this.#held].flatMap(([owner, held]) => (held > 0 ? owner : []))]);
    const room = this.limitBytes - this.used - withOverhead.size * OVERHEAD;
    const most = (index) => (TOTALS.includes(index) ? this.limitBytes : index === FREE_INDEX ? room : Infinity);
    const cut = own.map(([index, kib]) => [
      index,
      text.from.includes('nvidia-ml') ? kib : Math.min(kib, Math.floor(most(index) / 1024)),
    ]);
    expect(hex('cmd') === INLINE ? answer.parameters.subarray(4) : answer.entries).toEqual(words(...cut.flat()));
    this.#same(answer.argument, recorded.arg);
    if (hex('cmd') !== INLINE || this.limitBytes === Infinity) return;
    const freeAt = 8 + 8 * own.findIndex(([index]) => index === FREE_INDEX);
    if (freeAt > 0) answer.parameters.writeUInt32LE(answer.parameters.readUInt32LE(freeAt) + OVERHEAD / 1024, freeAt);
    this.#same(answer.parameters, recorded.params);
  }

  async dup(call) {
    const [client, handle] = call.text.from.split('/').map((part) => Number.parseInt(part, 16));
    const argument = words(call.hex('client'), 0, call.hex('handle'), client, handle, 0, 0);
    expect(await this.#processOf(call).call(0xc01c4634, argument)).toMatchObject({ reached: 1, argument });
  }

  async control(call) {
    const argument = bytes(32, { 8: call.hex('cmd') });
    expect(await this.latest.call(CONTROL, argument)).toMatchObject({ reached: 1, argument });
  }
}

const TRACES = [
  { name: 'cuda-malloc-2048.txt', refusals: 2, peakMiB: 1798, withBytes: true },
  { name: 'nvidia-smi.txt', refusals: 0, peakMiB: 0 },
  { name: 'pytorch-8192.txt', refusals: 4, peakMiB: 8134 },
  { name: 'pytorch-two-processes-8192.txt', refusals: 0, peakMiB: 2152 },
  { name: 'vulkan-8192.txt', refusals: 0, peakMiB: 7954, withBytes: true },
];

describe.runIf(process.platform === 'linux')('a trace from an H200', () => {
  test('none is left out', () => {
    expect(readdirSync(FOLDER).filter((name) => name.endsWith('.txt'))).toEqual(TRACES.map(({ name }) => name));
  });

  test.for(TRACES)(
    '$name gives the recorded refusals, totals and sizes',
    async ({ name, refusals, peakMiB, withBytes = false }) => {
      const replay = new Replay((/-(\d+)\./.exec(name)?.[1] ?? 1024) * MiB);
      const calls = callsIn(name);
      for (const [at, call] of calls.entries()) {
        if ((await replay[call.kind](call, calls[at + 1])) !== 'unfinished')
          expect(replay.job.used(), call.line).toBe(replay.used);
      }
      const { cards, refused } = replay.job.count.read();
      expect([cards[0]?.peakBytes ?? 0, refused?.times ?? 0]).toEqual([replay.peak, refusals]);
      expect(Math.floor(replay.peak / MiB)).toBe(peakMiB);
      expect(replay.comparedBytes > 0).toBe(withBytes);
    },
  );
});

describe.runIf(process.platform === 'linux')('a trace from an H200, under the guard', () => {
  /** Plays a trace under a lease, and returns the driver's status for each allocation that the recorded limit refused. */
  async function play(name, lease) {
    const replay = new Replay(Infinity, { env: lease.env });
    const statuses = [];
    const calls = callsIn(name);
    for (const [at, call] of calls.entries()) {
      if (call.kind === 'refuse') statuses.push(await replay.tryRefused(call));
      else await replay[call.kind](call, calls[at + 1]);
    }
    await lease.release();
    return statuses;
  }

  test.for(TRACES)(
    '$name is refused nothing when alone, with a size of 256 MiB',
    async ({ name, refusals, peakMiB }) => {
      const { pool } = await host('140G');
      const lease = await pool.acquire({ vram: '256M' });
      expect(await play(name, lease)).toEqual(Array(refusals).fill(0));
      const { refused, peakBytes } = await lease.ended;
      expect(refused).toBeNull();
      expect(peakBytes ?? 0).toBeGreaterThanOrEqual(peakMiB * MiB);
    },
  );

  test.for(TRACES.filter(({ refusals }) => refusals > 0))(
    '$name is refused only what a neighbour has reserved',
    async ({ name, refusals }) => {
      const { pool } = await host('140G', undefined, { onWarning() {} });
      await pool.acquire({ vram: 140 * GiB - /-(\d+)\./.exec(name)[1] * MiB });
      const lease = await pool.acquire({ vram: '256M' });
      expect(await play(name, lease)).toEqual(Array(refusals).fill(NO_MEMORY));
      expect((await lease.ended).refused.times).toBe(refusals);
    },
  );
});

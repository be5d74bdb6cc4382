// Real output of nvidia-smi, replayed from ../shared/captures. That folder is no part of the project, so these tests
// are skipped without it, in CI too; formats.test.mjs has the same quirks.
// What is expected is read from another part of each capture, or by other means, than the source reads.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { child, parseReport } from '../../../dist/probe/smi/report.js';
import { ROOT } from '../../support/children.mjs';
import { MiB } from '../support/machines.mjs';
import { fromRows, readerOver } from '../support/scripted-smi.mjs';

const FOLDER = join(ROOT, '../shared/captures');
const names = existsSync(FOLDER) ? readdirSync(FOLDER) : [];
const captures = (pattern) => names.filter((name) => pattern.test(name));
const textOf = (name) => readFileSync(join(FOLDER, name), 'utf8').replaceAll('\r', '');

const bytes = (text) => (/^\d+ ?MiB$/.test(text ?? '') ? Number.parseInt(text, 10) * MiB : null);
const cuda = (text) => (text ? Number(text.split('.')[0]) * 1000 + Number.parseInt(text.split('.')[1], 10) * 10 : null);
const memoryFrom = (cellOf) =>
  Object.fromEntries(['total', 'used', 'free', 'reserved'].map((part) => [`${part}Bytes`, bytes(cellOf(part))]));

/** The rows of a wide query, as `nounits` would print them. */
function rowsOf(csv) {
  const [header, ...rows] = csv.trim().split('\n');
  const fields = header.split(', ').map((field) => field.replace(/ \[.*/, ''));
  const cellsOf = (row) => row.split(', ').map((cell, at) => [fields[at], cell.replace(/ (MiB|%|W)$/, '')]);
  return rows.map((row) => Object.fromEntries(cellsOf(row)));
}

test('the captures are there, and each is of a kind that is replayed', (context) => {
  if (names.length === 0) context.skip('needs ../shared/captures');
  expect(captures(/\.(txt|xml)$/)).toEqual(captures(/^(linux|windows)-.*__.*\.txt$|^output_.*\.txt$|\.xml$/));
});

const transcripts = captures(/__.*\.txt$/).flatMap((name) => ['idle', 'load'].map((state) => ({ name, state })));

test.for(transcripts)('$name, $state', ({ name, state }) => {
  const parts = textOf(name).split(/^#{80}\n/m);
  const section = (title) => parts[parts.findIndex((part) => part.startsWith(`# ${title}`)) + 1];
  const [table, report] = [section(`${state} :: nvidia-smi (default table)`), section(`${state} :: query (-q)`)];
  const [row] = rowsOf(section(`${state} :: query-gpu`));
  const processes = rowsOf(section(`${state} :: query-compute-apps`));
  const others = { '-L': section('capabilities :: list'), '-q -i 0': report };
  const read = (more) =>
    readerOver(fromRows({ cards: [row], processes, others: { ...others, ...more } }))({ telemetry: true });
  const snapshot = read({ '--version': section('capabilities :: version') });

  const label = (wanted) => new RegExp(`^ *${wanted} +: (.*)$`, 'm').exec(report)[1];
  expect(snapshot).toMatchObject({
    driverVersion: /__([\d.]+)\.txt$/.exec(name)[1],
    cudaVersion: cuda(label('CUDA Version')),
    warnings: [],
    devices: [
      {
        index: 0,
        name: label('Product Name'),
        uuid: label('GPU UUID'),
        pciBusId: label('Bus Id'),
        computeCapability: { Turing: '7.5', 'Ada Lovelace': '8.9', Hopper: '9.0' }[label('Product Architecture')],
        memory: memoryFrom((part) => `${row[`memory.${part}`]} MiB`),
        telemetry: {
          utilizationPercent: name.includes('mig') ? null : Number(row['utilization.gpu']),
          temperatureC: Number(row['temperature.gpu']),
          powerWatts: Number(row['power.draw']),
        },
      },
    ],
  });
  expect(read({ '-q -d MEMORY': report })).toEqual(snapshot);
  expect(read({ '': table })).toEqual(snapshot);

  const [card] = snapshot.devices;
  expect(table).toMatch(new RegExp(`MiB / +${card.memory.totalBytes / MiB}MiB`));
  const inTable = [...table.matchAll(/^\| +0 +(\S+) +\S+ +(\d+) +C(?:\+G)? .* (\S+) +\|$/gm)];
  const listed = (lines) => lines.map(([, , pid, used]) => [Number(pid), bytes(used)]).sort();
  const found = (device) => device.processes.map(({ pid, usedBytes }) => [pid, usedBytes]).sort();
  expect(found(card)).toEqual(listed(inTable));
  expect(card.processes.map((process) => process.name)).toEqual(processes.map((process) => process.process_name));

  const slices = [...table.matchAll(/^\| +0 +(\d+) +\d+ +(\d+) +\| +(\d+MiB) \/ +(\d+MiB)/gm)];
  const uuids = others['-L'].match(/MIG-[\w-]+/g) ?? [];
  expect(slices).toHaveLength(uuids.length);
  expect(card.migDevices.map((slice) => ({ ...slice, processes: found(slice) }))).toMatchObject(
    slices.map(([, instance, index, used, total]) => ({
      index: Number(index),
      uuid: uuids[index],
      gpuInstanceId: Number(instance),
      memory: { usedBytes: bytes(used), totalBytes: bytes(total) },
      processes: listed(inTable.filter((line) => line[1] === instance)),
    })),
  );
});

test.for(captures(/^output_/))('%s, whose driver lacks two fields', (name) => {
  const text = textOf(name);
  const cards = rowsOf(/^timestamp, .*\n.*/m.exec(text)[0]);
  const [, model, uuid] = /^GPU 0: (.*) \(UUID: (.*)\)/m.exec(text);
  const memory = memoryFrom((part) => `${cards[0][`memory.${part}`]} MiB`);
  expect(memory).toMatchObject({ freeBytes: expect.any(Number), reservedBytes: null });
  expect(readerOver(fromRows({ cards }))()).toMatchObject({
    driverVersion: /v([\d.]+)\.txt/.exec(name)[1],
    devices: [{ name: model, uuid, computeCapability: null, memory }],
    warnings: [],
  });
});

// These hold no CSV. The cells come from our reading of the report, and are held against a plain search of its text.
test.for(captures(/\.xml$/))('%s', (name) => {
  const text = textOf(name);
  const tag = (wanted, within = text) => new RegExp(`<${wanted}>([^<]*)<`).exec(within)?.[1];
  const blocks = (wanted, within = text) => within.match(new RegExp(`<${wanted}>.*?</${wanted}>`, 'gs')) ?? [];
  const memoryIn = (within) => memoryFrom((part) => tag(part, blocks('fb_memory_usage', within).at(-1)));

  const [gpu, ...more] = parseReport(text);
  expect(more).toEqual([]);
  const cells = child(gpu, 'fb_memory_usage').children.map((part) => [`memory.${part.name}`, part.value]);
  const row = {
    index: 0,
    uuid: child(gpu, 'uuid').value,
    name: child(gpu, 'product_name').value,
    'pci.bus_id': gpu.value,
    driver_version: tag('driver_version') ?? '[N/A]',
    ...Object.fromEntries(cells),
    ...(tag('current_mig') && { 'mig.mode.current': tag('current_mig') }),
  };
  const others = { '-q -x': text, '-q -d MEMORY': `CUDA Version : ${tag('cuda_version')}` };
  expect(readerOver(fromRows({ cards: [row], others }))()).toMatchObject({
    driverVersion: tag('driver_version') ?? null,
    cudaVersion: cuda(tag('cuda_version')),
    warnings: [],
    devices: [
      {
        name: tag('product_name'),
        uuid: tag('uuid'),
        pciBusId: expect.stringMatching(new RegExp(`^0{8}:${/<gpu id="\w+:(.*?)"/.exec(text)[1]}$`)),
        memory: memoryIn(text),
        migDevices: blocks('mig_device').map((slice) => ({
          index: Number(tag('index', slice)),
          gpuInstanceId: Number(tag('gpu_instance_id', slice)),
          memory: memoryIn(slice),
          processes: [],
        })),
      },
    ],
  });
});

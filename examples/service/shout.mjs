// Stands in for your GPU program: it takes memory, reports its progress, and answers with its input in capitals.
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { allocate } from 'vramkit/testing';

if (process.env.VRAMKIT_SIMULATE) allocate('6G');
const input = await text(process.stdin);
for (const percent of [50, 100]) {
  await sleep(150);
  console.error(`${percent}% done`);
}
console.log(input.toUpperCase());

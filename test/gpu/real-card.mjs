// `npm run test:gpu`.
import { describe } from 'vitest';
import { snapshot } from '../../dist/index.js';
import { checkCard } from './checks.mjs';

const { simulated, devices, driverVersion, warnings } = await snapshot();
const refuse = (why) => {
  throw new Error(`test:gpu needs Linux and a real NVIDIA card, but ${why}`);
};

if (simulated) refuse('these are simulated. Unset VRAMKIT_SIMULATE.');
if (devices.length === 0) refuse(`no card was found.\n${warnings.map(({ message }) => message).join('\n')}`);
if (process.platform !== 'linux') refuse(`this is ${process.platform}.`);

describe(`driver ${driverVersion}`, () => checkCard({ soakMs: 20_000, withFrameworks: true }));

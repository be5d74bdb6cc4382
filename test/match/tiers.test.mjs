import { expect, test } from 'vitest';
import { tierTags } from '../../lib/match/tiers';
import { MiB } from './fixtures.mjs';

const TIERS = [4, 6, 8, 12, 16, 24, 32, 40, 48, 80];

test.each([
  ['no card', 0, 0],
  ['a 3 GB card', 3072, 0],
  ['a 5 GB MIG slice', 4864, 4],
  ['a 6 GB card', 5934, 6],
  ['an 8 GB card with ECC', 7680, 8],
  ['an 11 GB card', 11264, 8],
  ['a 12 GB card with ECC', 11441, 12],
  ['a 16 GB card with ECC', 15109, 16],
  ['a 22 GB card', 22528, 16],
  ['a 24 GB card with ECC', 23028, 24],
  ['a 24 GB card', 24576, 24],
  ['a 32 GB card', 32607, 32],
  ['a 40 GB card', 40536, 40],
  ['a 48 GB card with ECC', 46068, 48],
  ['a 72 GB card', 73415, 48],
  ['an 80 GB card', 81559, 80],
  ['a 141 GB card', 143771, 80],
])('%s (%i MiB) has the tags up to %i', (_, mebibytes, highest) => {
  expect(tierTags(mebibytes * MiB)).toEqual(TIERS.filter((tier) => tier <= highest).map((tier) => `cuda-${tier}gb`));
});

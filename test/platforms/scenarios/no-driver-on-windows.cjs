// With no driver, doctor reads Windows' own errors rightly, and gives the remedy.
const assert = require('node:assert/strict');
const { join } = require('node:path');
const { scenario, vramkit } = require('./stage.cjs');

scenario(async (folder) => {
  const [VRAMKIT_NVML_PATH, VRAMKIT_SMI_PATH] = [join(folder, 'nvml.dll'), join(folder, 'nvidia-smi.exe')];
  const doctor = vramkit(['doctor', '--json'], { VRAMKIT_SIMULATE: '', VRAMKIT_NVML_PATH, VRAMKIT_SMI_PATH });
  assert.equal(await doctor.ended, 1);
  const { findings } = JSON.parse(doctor.output);
  assert.deepEqual(
    findings.map(({ part, status, answer }) => [part, status, answer]),
    [
      ['addon', 'ok', 'loaded'],
      ['nvml', 'failed', 'not found'],
      ['nvidia-smi', 'failed', 'not found'],
      ['ledger', 'ok', 'can be written and locked'],
      ['ledger', 'warning', 'Windows, WSL2 and Docker Desktop each keep their own ledger for the same card'],
    ],
  );
  assert.match(findings[1].remedy, /Install the NVIDIA driver/);
});

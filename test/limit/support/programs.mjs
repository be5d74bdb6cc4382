import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { compile } from '../../probe/support/compile.mjs';
import { scratch } from '../../support/scratch.mjs';

const source = (name) => new URL(name, import.meta.url);

export const kernelDriver = (flags = []) => compile(source('kernel-driver.c'), ['-shared', '-fPIC', ...flags]);

/** The path of a program in this folder, whose ioctl goes to the stand-in for the kernel driver. */
export const overKernelDriver = (name, flags = []) =>
  compile(source(name), [kernelDriver(flags), '-pthread', '-ldl', ...flags]);

export const callingLibrary = () => compile(source('caller.c'), ['-shared', '-fPIC', '-DLIBRARY']);

/** The path of ordinary.c as this compiler builds it. */
export function ordinaryProgram(compiler, ...flags) {
  const output = join(scratch(), 'ordinary');
  execFileSync(compiler, [...flags, '-o', output, fileURLToPath(source('ordinary.c'))]);
  return output;
}

import { compile } from '../../probe/support/compile.mjs';

/** The path of driver.c as a shared library, with these macros. */
export function driver(...macros) {
  return compile(new URL('driver.c', import.meta.url), [
    '-shared',
    '-fPIC',
    '-w',
    ...macros.map((name) => `-D${name}`),
  ]);
}

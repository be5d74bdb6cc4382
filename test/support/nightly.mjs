/** True under `npm run test:nightly`, where some tests run for longer, or on other versions, than under `test:slow`. */
export const IS_NIGHTLY = process.env.VRAMKIT_TEST_NIGHTLY === '1';

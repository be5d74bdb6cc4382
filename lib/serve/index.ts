// What the command needs of `serve`. None of it is public.
export { readConfig } from './config/file';
export { ggufEntry } from './config/gguf';
export { checkCards, checkConfig, doubtsAbout } from './config/review';
export { defaultConfig } from './config/settings';
export type { Config } from './config/types';
export { Service } from './service';

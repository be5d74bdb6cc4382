// Each user's record of past jobs, and the sizes that are learnt from it.
export { JobHistory } from './job-history';
export { keyOf } from './key';
export { historyPath, userStateFolder } from './location';
export { outcomeOf } from './outcome';
export { readHistory } from './read';
export { checkKey, type JobRecord, VERSION } from './record';
export { type LearntSize, learnSize, retrySize, takeRecent } from './sizing';
